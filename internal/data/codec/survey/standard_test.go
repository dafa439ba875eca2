package survey

import (
	"bufio"
	"bytes"
	"container/ring"
	"crypto"
	"crypto/ed25519"
	"crypto/mlkem"
	"crypto/rc4"
	"crypto/rsa"
	"crypto/sha3"
	"crypto/x509"
	"database/sql"
	"embed"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"errors"
	"expvar"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"hash/crc32"
	"image"
	"image/color"
	"index/suffixarray"
	"io"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	linked "container/list"
)

func TestContainers(t *testing.T) {
	type queue struct {
		items  linked.List
		second *linked.Element
	}
	behavesAsState(t, func() *queue {
		q := new(queue)
		q.items.PushBack(1)
		q.second = q.items.PushBack(2)
		return q
	}, func(q *queue) any {
		q.items.MoveToFront(q.second)
		return list(q.items.Front().Value, q.items.Back().Value, q.items.Back().Next() == nil)
	})
	behavesAsState(t, func() *ring.Ring { return ring.New(300) }, func(r *ring.Ring) any { return list(r.Len(), r.Move(300) == r) })
	behaves(t, func() *suffixarray.Index { return suffixarray.New([]byte("banana")) }, func(x *suffixarray.Index) any { return x.Lookup([]byte("an"), -1) })
}

func TestNumbers(t *testing.T) {
	behaves(t, func() *big.Rat { return big.NewRat(-1, 3) }, func(r *big.Rat) any { return r.Mul(r, r) })
	behaves(t, func() *big.Float { return big.NewFloat(2).SetPrec(200).SetMode(big.ToZero) }, func(f *big.Float) any { return list(f.Sqrt(f), f.Acc()) })
	behaves(t, func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }, func(tab *crc32.Table) any { return crc32.Checksum([]byte("abc"), tab) })
}

func TestText(t *testing.T) {
	for _, pattern := range []string{`^a(?P<n>b+)c$`, `(?i)\pL+?c|b`} {
		behaves(t, func() *regexp.Regexp { return regexp.MustCompile(pattern) }, func(r *regexp.Regexp) any { return list(r.FindStringSubmatch("abbc"), r.SubexpNames()) })
	}
	behaves(t, func() *strings.Replacer { return strings.NewReplacer("a", "bc") }, func(r *strings.Replacer) any { return r.Replace("cat") })
	behaves(t, func() *base64.Encoding { return base64.RawURLEncoding }, func(e *base64.Encoding) any { return e.EncodeToString([]byte{255}) })
	behaves(t, func() *bytes.Buffer { b := bytes.NewBufferString("abc"); b.Next(1); return b }, func(b *bytes.Buffer) any { return list(b.UnreadByte(), b) })
	register[strings.Reader]()
	behaves(t, func() *bufio.Reader { r := bufio.NewReader(strings.NewReader("ab")); _, _ = r.Peek(1); return r },
		func(r *bufio.Reader) any { return list(io.ReadAll(r)) })
	behaves(t, func() *csv.Reader { r := csv.NewReader(strings.NewReader("a,b\nc,d")); _, _ = r.Read(); return r },
		func(r *csv.Reader) any { return list(r.ReadAll()) })
	register[ast.Ident]()
	register[ast.BinaryExpr]()
	behaves(t, func() ast.Expr { return must(parser.ParseExpr("a + b*c")) }, func(e ast.Expr) any { return types.ExprString(e) })
	behaves(t, func() *token.File { return token.NewFileSet().AddFile("f", 1, 9) }, func(f *token.File) any { f.AddLine(4); return f.Position(7) })
	behaves(t, func() embed.FS { return reviewed }, func(files embed.FS) any { return len(must(files.ReadFile("testdata/reviewed"))) })
}

//go:embed testdata/reviewed
var reviewed embed.FS

func TestSynchronization(t *testing.T) {
	type guarded struct {
		free, held sync.Mutex
		once       sync.Once
		count      atomic.Int64
		latest     atomic.Value
		level      slog.LevelVar
		metric     expvar.Float
	}
	behaves(t, func() *guarded {
		g := new(guarded)
		g.held.Lock()
		g.once.Do(func() { g.count.Add(1) })
		g.latest.Store("a")
		g.level.Set(slog.LevelWarn)
		g.metric.Add(1.5)
		return g
	}, func(g *guarded) any {
		g.once.Do(func() { g.count.Add(1) })
		return list(g.free.TryLock(), g.held.TryLock(), g.count.Load(), g.latest.Swap("b"), g.level.Level(), g.metric.Value())
	})
}

func TestCryptography(t *testing.T) {
	key, digest := must(rsa.GenerateKey(nil, 1024)), make([]byte, 32)
	behaves(t, func() *rsa.PrivateKey { return key }, func(k *rsa.PrivateKey) any { return list(rsa.SignPKCS1v15(nil, k, crypto.SHA256, digest)) })
	behaves(t, func() *rc4.Cipher { return must(rc4.NewCipher(digest)) }, func(c *rc4.Cipher) any { b := []byte{0}; c.XORKeyStream(b, b); return b })
	behaves(t, func() *sha3.SHAKE { return sha3.NewCSHAKE256(nil, []byte("a")) }, func(s *sha3.SHAKE) any { b := make([]byte, 4); s.Reset(); must(s.Read(b)); return b })
	behaves(t, func() *mlkem.DecapsulationKey768 {
		return must(mlkem.NewDecapsulationKey768(make([]byte, mlkem.SeedSize)))
	},
		func(k *mlkem.DecapsulationKey768) any { return k.EncapsulationKey().Bytes() })

	register[ed25519.PublicKey]()
	signer := ed25519.NewKeyFromSeed(digest)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), IsCA: true, BasicConstraintsValid: true, NotAfter: time.Unix(1<<31, 0),
		Policies: []x509.OID{must(x509.ParseOID("1.2.3"))}}
	der := must(x509.CreateCertificate(nil, template, template, signer.Public(), signer))
	behaves(t, func() *x509.Certificate { return must(x509.ParseCertificate(der)) },
		func(c *x509.Certificate) any { return list(c.CheckSignatureFrom(c), c.NotAfter, c.Policies) })
}

func TestNetworkData(t *testing.T) {
	site := must(url.Parse("https://user:word@example.com/a%2Fb?c=d#e"))
	behaves(t, func() *url.URL { return site }, func(u *url.URL) any { return list(u, u.Path, u.RawPath) })
	behaves(t, func() *net.IPNet { _, n, _ := net.ParseCIDR("192.0.2.0/24"); return n }, func(n *net.IPNet) any { return n.Contains(net.IPv4(192, 0, 2, 9)) })
	behaves(t, func() *cookiejar.Jar {
		jar := must(cookiejar.New(nil))
		jar.SetCookies(site, []*http.Cookie{{Name: "a", Value: "b", Path: "/"}})
		return jar
	}, func(jar *cookiejar.Jar) any { return jar.Cookies(site) })
}

func TestOtherPartsOfTheLibrary(t *testing.T) {
	register[color.Gray]()
	behaves(t, func() *image.Paletted {
		return image.NewPaletted(image.Rect(0, 0, 4, 4), color.Palette{color.Gray{Y: 9}}).SubImage(image.Rect(1, 1, 3, 3)).(*image.Paletted)
	}, func(m *image.Paletted) any { return list(m.Bounds(), m.At(2, 2)) })
	register[slog.Kind]()
	behaves(t, func() slog.Attr { return slog.Int("n", 3) }, func(a slog.Attr) any { return a })
	behaves(t, func() sql.Null[time.Time] { return sql.Null[time.Time]{V: time.Unix(5, 0), Valid: true} }, func(n sql.Null[time.Time]) any { return n })
	behaves(t, func() error { return json.Unmarshal([]byte("[1,]"), new(any)) }, func(err error) any {
		syntax, ok := errors.AsType[*json.SyntaxError](err)
		return ok && syntax.Offset == 4
	})
}
