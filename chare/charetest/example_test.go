package charetest_test

import (
	"fmt"
	"testing"

	"github.com/charmgo-hpc/charmgo/chare"
	"github.com/charmgo-hpc/charmgo/chare/charetest"
)

type Account struct{ balance int }

func init() {
	chare.Entry((*Account).Deposit)
	chare.Entry((*Account).Audit)
}

func (a *Account) Deposit(_ *chare.Ctx, amount int) { a.balance += amount }

func (a *Account) Audit(c *chare.Ctx, to chare.Callback[int]) {
	chare.Contribute(c, a.balance, chare.Sum[int](), to)
}

func TestAuditSeesEveryDeposit(t *testing.T) {
	charetest.Run(t, charetest.Config{PEs: 8, Migrate: 0.2}, func(c *chare.Ctx) error {
		accounts := chare.NewArray(c, chare.Shape{10}, (*Account).Deposit, 0)
		chare.Send(c, accounts.At(3), (*Account).Deposit, 100)
		chare.WaitQuiescence(c) // without this, the audit may overtake the deposit
		total := chare.NewFuture[int](c)
		chare.Broadcast(c, accounts, (*Account).Audit, total.Callback())
		if got := total.Get(c); got != 100 {
			return fmt.Errorf("the audit found %d", got)
		}
		return nil
	})
}
