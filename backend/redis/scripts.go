package redis

import (
	"embed"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// A script's first line decides whether a full server runs it. Neither line has
// the no-writes flag, so replicas refuse every script and clients route them all
// to masters.
const (
	needsMemory = "#!lua\n"
	worksIfFull = "#!lua flags=allow-oom\n"
)

var (
	appendScript  = newScript(needsMemory, "calls incarnation state marks promises append")
	putScript     = newScript(needsMemory, editParts)
	editScript    = newScript(worksIfFull, editParts)
	readScript    = newScript(worksIfFull, "incarnation state read")
	claimScript   = newScript(worksIfFull, "calls claims claim")
	peekScript    = newScript(worksIfFull, "calls claims peek")
	finishScript  = newScript(worksIfFull, "calls marks claims finish")
	backlogScript = newScript(worksIfFull, "calls claims backlog")
	postScript    = newScript(worksIfFull, "incarnation board post")
	sinceScript   = newScript(worksIfFull, "calls incarnation board since")
	lockScript    = newScript(worksIfFull, "lock")
	layoutScript  = newScript(worksIfFull, "layout")
)

const editParts = "calls incarnation state marks edit"

type script struct {
	source, hash string
}

// newScript joins the named files of the lua directory.
func newScript(firstLine, parts string) *script {
	var source strings.Builder
	source.WriteString(firstLine)
	for part := range strings.FieldsSeq(parts) {
		text, _ := luaFiles.ReadFile("lua/" + part + ".lua") // embedded, and each script is run by a test
		source.Write(text)
	}
	return &script{source: source.String(), hash: goredis.NewScript(source.String()).Hash()}
}
