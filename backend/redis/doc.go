// Package redis is Lethe's hot tier on Redis 7.0 or later, or Valkey: a single
// server, Sentinel or Cluster.
//
// Pass your go-redis client to [Open], and the result to backend.Join. The
// servers need these settings, which Open checks on every master. Give the
// replicas the same ones, since they are not checked when they are promoted.
//
//	appendonly yes
//	appendfsync always
//	no-appendfsync-on-rewrite no
//	maxmemory-policy noeviction
//
// The client's user must be allowed to run scripts, and INFO and TIME in them.
//
// # Lost writes
//
// Redis replicates asynchronously, so a failover can lose acknowledged writes.
// Each log and the board carry the replication id of the server that last
// wrote them, and every script compares it with the current one. The id changes
// on a restart and on a promotion. It also changes when a master gains its
// first replica or has been without one for repl-backlog-ttl, and a slot that
// moves meets another id. Logs are then doubted although nothing was lost.
//
// # Keys
//
// A key is PREFIX:{TAG} and then one of the names below. TAG stands for a
// shard. A Cluster has 32, spread evenly over the slots, so it can use up to 32
// masters. Other servers have one. The conversation's handle picks the shard.
// LOG is the two handles, 32 raw bytes, and QUEUE is one raw byte.
//
//	s LOG    string  head, time, size of the largest entry, gate, doubt,
//	                 version, replication id, then the promised places
//	e LOG    zset    seq and data, scored by seq
//	n LOG    string  notes
//	d KEY    string  seq and time of a dedup key; expires
//	w QUEUE  zset    waiting marks (LOG and tag), scored by due time
//	l QUEUE  zset    claim tokens, scored by the end of the lease
//	c QUEUE  hash    the marks that each token holds
//
// The first shard also has:
//
//	v        string  layout version and number of shards, such as "1/32"
//	b        string  the board's replication id, era, index and size
//	p        list    the latest 4,096 notices, up to 4 MiB
//	k NAME   string  a lock's owner; expires
//
// Numbers are big-endian float64s, which Lua reads exactly. Random 64-bit ids
// are eight bytes that Lua only compares.
package redis
