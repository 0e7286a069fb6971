package main

const fileKey = "file_vs_bbolt"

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

func onNATS(writers int) appendDuel {
	return appendDuel{writers: writers, ours: embeddedLethe, theirs: openNATS, peer: "nats"}
}

// benchmarks run in this order. The embedded ones come before Cassandra starts.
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
	{keys: []string{"redis64_vs_plain"}, target: 2.3, run: single.duel(usualWriters).run, about: `Appends from 64 writers on Redis with appendfsync always. The peer pipelines SET
NX with INCR, encrypts with Tink, and writes record, head and outbox in a MULTI.
Lethe also archives to Cassandra on the same machine; the peer does not.`},
	{keys: []string{"redis1_vs_plain"}, target: 1.7, run: single.duel(1).run, about: `The same with 1 writer.`},
	{keys: []string{"archive_vs_plain"}, target: 2, run: archiveBacklog, about: `Messages a second from Redis to Cassandra, for backlogs of 40 in each of 1,000
conversations. Lethe runs Store.Maintain; the peer has 64 goroutines and one
prepared INSERT a message. The rows are counted afterwards.`},
}
