package main

const (
	fileKey   = "file_vs_bbolt"
	memoryKey = "memory_1m"
	rewrapKey = "rewrap_1m"
)

const overview = `Each line is KEY RATIO and then the figures. Above 1, Lethe is faster or smaller
than the peer, or within the key's limit. "catch-up" is how long a side's
background work went on after its turn, which its rate leaves out.

Unless a key says otherwise, bodies have 256 bytes and go to 1,000 existing
conversations at random, from 4 senders each, with a client id. A writer waits
for one append before it makes the next. Afterwards the messages are counted,
and each writer's last one is read back and repeated.`

var (
	single = deployment{}
	onBolt = appendDuel{writers: usualWriters, ours: embeddedLethe, theirs: openBolt, peer: "bbolt"}
)

func (d deployment) duel(writers int) appendDuel {
	return appendDuel{writers: writers, ours: d.lethe, theirs: d.plain, peer: "plain"}
}

func (d appendDuel) with(traffic func(*trial) (traffic, error)) appendDuel {
	d.traffic = traffic
	return d
}

func onNATS(writers int) appendDuel {
	return appendDuel{writers: writers, ours: embeddedLethe, theirs: openNATS, peer: "nats"}
}

// benchmarks run in this order. The embedded ones come before Cassandra starts, and
// archiving then warms up its compiler for the rest.
var benchmarks = []benchmark{
	{keys: []string{"open_vs_tink"}, target: 1.3, run: cipherDuel(1, opening), about: `Keyring.Open with a cached key, against a Tink AES256-GCM keyset found in a
locked map. Both bind tenant, conversation, purpose and seq. Latencies are
means over 128 calls.`},
	{keys: []string{"seal_vs_tink"}, target: 1.5, run: cipherDuel(10_000, sealing), about: `The same for Keyring.Seal, under 10,000 cached keys at random.`},
	{keys: []string{"append64_vs_nats"}, target: 8, run: onNATS(usualWriters).run, about: `Embedded appends from 64 writers, against one JetStream stream in process, with
AES, a flush for every message and message ids.`},
	{keys: []string{"append64_vs_bbolt"}, target: 4.5, run: onBolt.run, about: `The same against bbolt's Batch (size 64, delay 1 ms) with Tink, writing the
record, the head and the client id.`},
	{keys: []string{"append1_vs_nats"}, target: 1.1, run: onNATS(1).run, about: `As append64_vs_nats, with 1 writer.`},
	{keys: []string{"page_vs_sqlite"}, target: 2, run: randomPages, about: `One reader takes pages of 50 from anywhere in 500,000 messages, and checks each
body. The peer is SQLite in C (WAL, mmap, clustered, prepared) with Tink.`},

	{keys: []string{memoryKey, rewrapKey}, isolated: true, run: manyConversations, about: `A child process gives 1,000,000 embedded conversations a message each, and reads
some back: the ratio is 512 MiB to its peak resident memory. It then rotates the
master key while 4 writers append: the ratio is a minute to the time taken.`},
	{keys: []string{"hold_1m"}, isolated: true, run: largeHold, about: `A child process holds a tenant's 1,000,000 embedded messages while 4 writers
append. It times placing, the rescue, a sweep once the clock has been moved past
their expiry, and the release with the removal of them all. Patrols count what is
left. The ratio is a minute to the sum.`},
	{keys: []string{"erase_1m"}, run: largeErasure, about: `The time from Erase to the audit entry for the destroyed key, for an embedded
conversation of 10 messages (median of 5) over that for one of 1,000,000 (once).
1 means that size makes no difference. "whole" includes deleting the records.`},
	{keys: []string{"audit_1m"}, run: largeAudit, about: `Verifies 1,000,000 audit entries in the embedded store, and their published copy
in a directory. The ratio is 10 seconds to the slower of the two.`},

	{keys: []string{"body64_vs_bbolt"}, run: onBolt.with(sized(64)).run, about: `As append64_vs_bbolt, with bodies of 64 bytes.`},
	{keys: []string{"body64k_vs_bbolt"}, run: onBolt.with(sized(64 << 10)).run, about: `As append64_vs_bbolt, with bodies of 64 KiB.`},
	{keys: []string{"skewed_vs_bbolt"}, run: onBolt.with(skewed).run, about: `As append64_vs_bbolt, with conversations picked by Zipf's law (s = 1.2), which
gives the busiest nearly a quarter of the traffic.`},
	{keys: []string{fileKey}, run: onBolt.with(fromFile).run, about: `As append64_vs_bbolt, with the lines of -file over and over. Each is an object
with the strings conversation, sender, client_id and body.`},
	{keys: []string{"cold_vs_sqlite"}, run: coldPages, about: `The first page of each of 1,000 conversations after both stores are opened anew,
so that each read unwraps a key. The operating system's cache stays warm.`},
	{keys: []string{"bytes_vs_sqlite"}, run: bytesOnDisk, about: `Bytes on disk for each of 200,000 messages, with keys and client ids, once both
stores have been reopened and closed.`},

	{keys: []string{"archive_vs_plain"}, target: 2, run: archiveBacklog(40), about: `Messages a second from Redis to Cassandra, for backlogs of 40 in each of 1,000
conversations. Lethe runs Store.Maintain; the peer has 64 goroutines and one
prepared INSERT a message. The rows are counted afterwards.`},
	{keys: []string{"archive200_vs_plain"}, run: archiveBacklog(200), about: `The same with 200 in each conversation.`},
	{keys: []string{"redis64_vs_plain"}, target: 2.3, run: single.duel(usualWriters).run, about: `Appends from 64 writers on Redis with appendfsync always. The peer pipelines SET
NX with INCR, encrypts with Tink, and writes record, head and outbox in a MULTI.
Lethe also archives to Cassandra on the same machine; the peer does not.`},
	{keys: []string{"redis1_vs_plain"}, target: 1.7, run: single.duel(1).run, about: `The same with 1 writer.`},

	{keys: []string{"contended_4_nodes"}, run: contendedNodes, about: `64 writers on one conversation, through four nodes in this process and through
one of them. It prints each node's share. The ratio is five times the p99 of one
node to that of four.`},
	{keys: []string{"unrouted_vs_routed"}, run: unroutedNodes, about: `64 writers on four nodes in this process: each keeping to one node, against
sending each conversation to one node.`},
	{keys: []string{"redis64_alone_vs_plain"}, run: deployment{manual: true}.duel(usualWriters).run, about: `As redis64_vs_plain, with Lethe's background work off, so that neither side
archives. It shows what sharing the machine with Cassandra costs.`},
	{keys: []string{"cluster64_vs_plain"}, run: deployment{cluster: true}.duel(usualWriters).run, about: `As redis64_vs_plain, on a Redis Cluster of three masters.`},
	{keys: []string{"bytes_vs_plain"}, run: bytesInRedis, about: `Redis memory for each of 40,000 messages, with client ids, before archiving.`},
}
