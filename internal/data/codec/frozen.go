package codec

const internal = "github.com/charmgo-hpc/charmgo/internal/"

// frozenPrefixes has the runtime's own packages whose types are in checkpoints, and how those
// types' names start there. Files know a type by name, and a plan's hash includes that name, so
// each keeps the one that it had in format 1. Moving such a type needs a line here.
var frozenPrefixes = map[string]string{
	internal + "data/codec":       internal + "codec.",
	internal + "data/reducer":     internal + "reducer.",
	internal + "object/ident":     internal + "object.",
	internal + "object/saved":     internal + "object.saved",
	internal + "service/channel":  internal + "object.Channel",
	internal + "service/transfer": internal + "object.",
}
