package chare_test

import (
	"encoding/json"
	"fmt"
	"unique"

	"github.com/charmgo-hpc/charmgo/chare"
)

type Species struct{ Genus, Name string }

type Census struct{}

func (*Census) Init(*chare.Ctx, chare.None) {}

func (*Census) IsWolf(_ *chare.Ctx, h unique.Handle[Species]) bool {
	return h == unique.Make(Species{"Canis", "lupus"})
}

// A handle must be made anew where it arrives, by code that names its type.
func ExampleRegisterCodec() {
	chare.RegisterCodec(
		func(h *unique.Handle[Species]) ([]byte, error) { return json.Marshal(h.Value()) },
		func(b []byte, h *unique.Handle[Species]) error {
			var s Species
			err := json.Unmarshal(b, &s)
			*h = unique.Make(s)
			return err
		})
	chare.Entry((*Census).Init)
	chare.Callable((*Census).IsWolf)

	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		census := chare.New(c, (*Census).Init, chare.None{}, chare.OnPE(1))
		fmt.Println(chare.Call(c, census, (*Census).IsWolf, unique.Make(Species{"Canis", "lupus"})).Get(c))
		return nil
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: true
}
