package chare_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/charmgo-hpc/charmgo/chare"
)

// An Account is the chare of these examples.
type Account struct {
	balance int
}

func init() {
	chare.Entry((*Account).Open)
	chare.Entry((*Account).Deposit)
	chare.Entry((*Account).Audit)
	chare.Callable((*Account).Balance)
	chare.Callable((*Account).Withdraw).When(func(a *Account, amount int) bool { return a.balance >= amount })
}

func (a *Account) Open(_ *chare.Ctx, amount int)          { a.balance = amount }
func (a *Account) Deposit(_ *chare.Ctx, amount int)       { a.balance += amount }
func (a *Account) Balance(_ *chare.Ctx, _ chare.None) int { return a.balance }

func (a *Account) Withdraw(_ *chare.Ctx, amount int) (left int) {
	a.balance -= amount
	return a.balance
}

func (a *Account) Audit(c *chare.Ctx, total chare.Callback[int]) {
	chare.Contribute(c, a.balance, chare.Sum[int](), total)
}

// onTwoPEs is chare.Main for an example, which must not exit the process.
func onTwoPEs(body func(c *chare.Ctx)) {
	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		body(c)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		accounts := chare.NewArray(c, chare.Shape{100}, (*Account).Open, 10)
		chare.Broadcast(c, accounts, (*Account).Deposit, 5)

		// Broadcasts from one sender run in the order sent.
		total := chare.NewFuture[int](c)
		chare.Broadcast(c, accounts, (*Account).Audit, total.Callback())
		fmt.Println(total.Get(c))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 1500
}

// A job in which nothing can happen is an error, not a hang.
func ExampleRun() {
	err := chare.Run(chare.Config{PEs: 2}, func(c *chare.Ctx) error {
		chare.NewFuture[int](c).Get(c)
		return nil
	})
	fmt.Println(strings.Contains(err.Error(), "deadlock"))
	// Output: true
}

func ExampleCall() {
	onTwoPEs(func(c *chare.Ctx) {
		account := chare.New(c, (*Account).Open, 10)
		balance := chare.Call(c, account, (*Account).Balance, chare.None{})
		fmt.Println(balance.Get(c))
	})
	// Output: 10
}

// Sends are not ordered. Quiescence tells that all of them have run.
func ExampleSend() {
	onTwoPEs(func(c *chare.Ctx) {
		account := chare.New(c, (*Account).Open, 0, chare.OnPE(1))
		for amount := range 5 {
			chare.Send(c, account, (*Account).Deposit, amount)
		}
		chare.WaitQuiescence(c)
		fmt.Println(chare.Call(c, account, (*Account).Balance, chare.None{}).Get(c))
	})
	// Output: 10
}

// Withdraw is registered with When(balance >= amount), so it is held until the
// deposit has run.
func ExampleMethod_When() {
	onTwoPEs(func(c *chare.Ctx) {
		account := chare.New(c, (*Account).Open, 10)
		left := chare.Call(c, account, (*Account).Withdraw, 25)
		chare.Send(c, account, (*Account).Deposit, 20)
		fmt.Println(left.Get(c))
	})
	// Output: 5
}

// A callback sends a result straight to where it is needed.
func ExampleTo() {
	onTwoPEs(func(c *chare.Ctx) {
		accounts := chare.NewArray(c, chare.Shape{3}, (*Account).Open, 10)
		vault := chare.New(c, (*Account).Open, 0)
		chare.Broadcast(c, accounts, (*Account).Audit, chare.To(vault, (*Account).Deposit))
		chare.WaitQuiescence(c)
		fmt.Println(chare.Call(c, vault, (*Account).Balance, chare.None{}).Get(c))
	})
	// Output: 30
}

func ExampleNewSparseArray() {
	onTwoPEs(func(c *chare.Ctx) {
		accounts := chare.NewSparseArray[Account](c, chare.Shape{1e9, 1e9})
		chare.Insert(c, accounts.At(7, 123_456_789), (*Account).Open, 10)
		chare.Insert(c, accounts.At(987_654_321, 0), (*Account).Open, 20)
		accounts.DoneInserting(c)

		total := chare.NewFuture[int](c)
		chare.Broadcast(c, accounts, (*Account).Audit, total.Callback())
		fmt.Println(total.Get(c))
	})
	// Output: 30
}

func ExampleNewGroup() {
	onTwoPEs(func(c *chare.Ctx) {
		tills := chare.NewGroup(c, (*Account).Open, 10)
		tills.Local(c).balance++ // this PE's member, with no message

		total := chare.NewFuture[int](c)
		chare.Broadcast(c, tills, (*Account).Audit, total.Callback())
		fmt.Println(total.Get(c))
	})
	// Output: 21
}

func ExampleArray_Section() {
	onTwoPEs(func(c *chare.Ctx) {
		accounts := chare.NewArray(c, chare.Shape{4}, (*Account).Open, 0)
		odd := accounts.Section(c, []chare.Index{{1}, {3}})
		defer odd.Free(c)
		chare.Broadcast(c, odd, (*Account).Deposit, 5)
		chare.WaitQuiescence(c)
		for i := range 4 {
			fmt.Println(i, chare.Call(c, accounts.At(i), (*Account).Balance, chare.None{}).Get(c))
		}
	})
	// Output:
	// 0 0
	// 1 5
	// 2 0
	// 3 5
}

var interestRate = chare.NewReadonly[float64]()

func ExampleReadonly() {
	onTwoPEs(func(c *chare.Ctx) {
		interestRate.Set(c, 0.03) // from here on, any method on any PE may Get it
		fmt.Println(interestRate.Get(c))
	})
	// Output: 0.03
}

func ExampleGo() {
	onTwoPEs(func(c *chare.Ctx) {
		missing := chare.Go(c, func() bool {
			_, err := os.Stat("no such file") // the PE runs other methods meanwhile
			return err != nil
		})
		fmt.Println(missing.Get(c))
	})
	// Output: true
}

func ExampleParallelFor() {
	onTwoPEs(func(c *chare.Ctx) {
		squares := make([]int, 6)
		chare.ParallelFor(c, len(squares), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				squares[i] = i * i
			}
		})
		fmt.Println(squares)
	})
	// Output: [0 1 4 9 16 25]
}

func ExampleCheckpoint() {
	dir, err := os.MkdirTemp("", "accounts")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	body := func(c *chare.Ctx) error {
		var accounts chare.Array[Account]
		if !chare.Restored(c, &accounts) {
			accounts = chare.NewArray(c, chare.Shape{100}, (*Account).Open, 0)
		}
		total := chare.NewFuture[int](c)
		chare.Broadcast(c, accounts, (*Account).Deposit, 1)
		chare.Broadcast(c, accounts, (*Account).Audit, total.Callback())
		fmt.Println(total.Get(c), "on", c.NumPEs(), "PEs")
		return chare.Checkpoint(c, dir, accounts)
	}
	for _, cfg := range []chare.Config{{PEs: 2}, {PEs: 3, Args: []string{"+restart", dir}}} {
		if err := chare.Run(cfg, body); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 100 on 2 PEs
	// 200 on 3 PEs
}
