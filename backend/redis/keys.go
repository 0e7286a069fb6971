package redis

import (
	"encoding/binary"
	"strings"

	"github.com/lethe/lethe/backend"
)

// clusterTags are hash tags whose slots lie near the middle of each 32nd of the
// slot range, so that masters with equal ranges get equal numbers of shards.
var clusterTags = []string{
	"10", "263", "25", "32", "171", "166", "58", "153", "11", "262", "24", "33", "170", "167", "59", "152",
	"102", "115", "137", "5", "63", "74", "56", "41", "103", "114", "136", "4", "62", "75", "57", "40",
}

// A brace in the prefix would become the hash tag.
var prefixEscaper = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

// shard is the start of the keys that one script may use together.
type shard string

func newShards(prefix string, cluster bool) []shard {
	tags := clusterTags
	if !cluster {
		tags = tags[:1]
	}
	shards := make([]shard, len(tags))
	for i, tag := range tags {
		shards[i] = shard(prefixEscaper.Replace(prefix) + ":{" + tag + "}")
	}
	return shards
}

func (s shard) state(log backend.LogID) string     { return s.logKey("s", log) }
func (s shard) entries(log backend.LogID) string   { return s.logKey("e", log) }
func (s shard) notes(log backend.LogID) string     { return s.logKey("n", log) }
func (s shard) dedup(key backend.DedupKey) string  { return string(s) + "d" + string(key[:]) }
func (s shard) waiting(queue backend.Queue) string { return s.queueKey("w", queue) }
func (s shard) leases(queue backend.Queue) string  { return s.queueKey("l", queue) }
func (s shard) claims(queue backend.Queue) string  { return s.queueKey("c", queue) }
func (s shard) layout() string                     { return string(s) + "v" }
func (s shard) lock(name string) string            { return string(s) + "k" + name }
func (s shard) board() []string                    { return []string{string(s) + "b", string(s) + "p"} }

func (s shard) queue(queue backend.Queue) []string {
	return []string{s.waiting(queue), s.leases(queue), s.claims(queue)}
}

func (s shard) logKey(kind string, log backend.LogID) string {
	return string(s) + kind + string(log.Tenant[:]) + string(log.Conversation[:])
}

func (s shard) queueKey(kind string, queue backend.Queue) string {
	return string(s) + kind + string([]byte{byte(queue)})
}

func (t *Tier) shardOf(log backend.LogID) shard {
	handle := log.Conversation[:]
	folded := binary.BigEndian.Uint64(handle) ^ binary.BigEndian.Uint64(handle[8:])
	return t.shards[folded%uint64(len(t.shards))]
}

// group is the positions, in a caller's slice, of the items on one shard.
type group struct {
	shard     shard
	positions []int
}

type groups []group

func (g groups) add(s shard, position int) groups {
	for i := range g {
		if g[i].shard == s {
			g[i].positions = append(g[i].positions, position)
			return g
		}
	}
	return append(g, group{s, []int{position}})
}
