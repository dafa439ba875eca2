package codec

// A stand-in has the methods Timeout and Temporary only if its original had them, since callers ask
// by type assertion. So there is a type for each set of methods. Checkpoints hold their names, and
// those of their fields.
type (
	timeoutAnswer   struct{ timeout bool }
	temporaryAnswer struct{ temporary bool }

	carriedTimeout struct {
		carriedError
		timeoutAnswer
	}
	carriedTemporary struct {
		carriedError
		temporaryAnswer
	}
	carriedNetError struct {
		carriedError
		timeoutAnswer
		temporaryAnswer
	}

	carriedTimeouts struct {
		carriedErrors
		timeoutAnswer
	}
	carriedTemporaries struct {
		carriedErrors
		temporaryAnswer
	}
	carriedNetErrors struct {
		carriedErrors
		timeoutAnswer
		temporaryAnswer
	}
)

func (a timeoutAnswer) Timeout() bool     { return a.timeout }
func (a temporaryAnswer) Temporary() bool { return a.temporary }

// standIns returns one of each type of stand-in.
func standIns() []any {
	return []any{
		&carriedError{}, &carriedTimeout{}, &carriedTemporary{}, &carriedNetError{},
		&carriedErrors{}, &carriedTimeouts{}, &carriedTemporaries{}, &carriedNetErrors{},
	}
}

type (
	timeouter   interface{ Timeout() bool }
	temporaryer interface{ Temporary() bool }
)

// withAnswers returns c as the type of stand-in that has the methods of original.
func withAnswers(c carriedError, wrapsMany bool, original error) error {
	timeout, hasTimeout := ask(original, timeouter.Timeout)
	temporary, hasTemporary := ask(original, temporaryer.Temporary)
	a, b, many := timeoutAnswer{timeout}, temporaryAnswer{temporary}, carriedErrors{c}
	switch {
	case wrapsMany && hasTimeout && hasTemporary:
		return &carriedNetErrors{many, a, b}
	case wrapsMany && hasTimeout:
		return &carriedTimeouts{many, a}
	case wrapsMany && hasTemporary:
		return &carriedTemporaries{many, b}
	case wrapsMany:
		return &many
	case hasTimeout && hasTemporary:
		return &carriedNetError{c, a, b}
	case hasTimeout:
		return &carriedTimeout{c, a}
	case hasTemporary:
		return &carriedTemporary{c, b}
	}
	return &c
}

// ask calls a method of err, if it has it. One that panics, as when it is promoted from a nil
// field, counts as missing: the program itself may never call it.
func ask[I any](err error, method func(I) bool) (answer, has bool) {
	asked, ok := err.(I)
	if !ok {
		return false, false
	}
	defer func() { _ = recover() }()
	return method(asked), true
}
