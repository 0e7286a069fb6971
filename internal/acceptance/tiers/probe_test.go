package tiers

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lethe/lethe/backend"
)

// probe watches the traffic between a node and its real drivers.
type probe struct {
	lastLog atomic.Pointer[backend.LogID]

	hotReads, hotEntries, edits  atomic.Int64
	fetches, fetchedSeqs, writes atomic.Int64
	largestFetch                 atomic.Int64 // in bytes
	ledgerReads, ledgerSwaps     atomic.Int64

	// ledgerDown fails scans of the ledger.
	ledgerDown atomic.Bool

	mu          sync.Mutex
	beforeWrite func(backend.LogID) error
}

func (p *probe) wrap(be *backend.Backend) *backend.Backend {
	wrapped := *be
	wrapped.Hot, wrapped.Data = probedHot{be.Hot, p}, probedTable{be.Data, p}
	if be.Cold != nil {
		wrapped.Cold = probedCold{be.Cold, p}
	}
	return &wrapped
}

func (p *probe) reset() {
	for _, counter := range []*atomic.Int64{
		&p.hotReads, &p.hotEntries, &p.edits, &p.fetches, &p.fetchedSeqs, &p.writes, &p.largestFetch, &p.ledgerReads, &p.ledgerSwaps,
	} {
		counter.Store(0)
	}
}

// onWrite has each write to the cold tier wait for hook, and fail if it does.
func (p *probe) onWrite(hook func(backend.LogID) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beforeWrite = hook
}

type probedHot struct {
	backend.HotLog
	p *probe
}

func (h probedHot) Append(ctx context.Context, appends []backend.Append) []backend.AppendResult {
	log := appends[len(appends)-1].Log
	h.p.lastLog.Store(&log)
	return h.HotLog.Append(ctx, appends)
}

func (h probedHot) Read(ctx context.Context, reads ...backend.Read) ([]backend.Slice, error) {
	slices, err := h.HotLog.Read(ctx, reads...)
	h.p.hotReads.Add(1)
	for _, slice := range slices {
		h.p.hotEntries.Add(int64(len(slice.Entries)))
	}
	return slices, err
}

func (h probedHot) Edit(ctx context.Context, edit backend.Edit) error {
	h.p.edits.Add(1)
	return h.HotLog.Edit(ctx, edit)
}

type probedCold struct {
	backend.ColdLog
	p *probe
}

func (c probedCold) Write(ctx context.Context, log backend.LogID, rows []backend.ColdRow) error {
	c.p.mu.Lock()
	hook := c.p.beforeWrite
	c.p.mu.Unlock()
	if hook != nil {
		if err := hook(log); err != nil {
			return err
		}
	}
	c.p.writes.Add(1)
	return c.ColdLog.Write(ctx, log, rows)
}

func (c probedCold) Fetch(ctx context.Context, log backend.LogID, seqs backend.SeqRange) ([]backend.ColdRow, error) {
	rows, err := c.ColdLog.Fetch(ctx, log, seqs)
	c.p.fetches.Add(1)
	c.p.fetchedSeqs.Add(int64(seqs.Last - seqs.First + 1))
	size := int64(0)
	for _, row := range rows {
		size += int64(len(row.Data))
	}
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	c.p.largestFetch.Store(max(size, c.p.largestFetch.Load()))
	return rows, err
}

const ledgerPrefix = "ledger/"

type probedTable struct {
	backend.Table
	p *probe
}

func countLedger(counter *atomic.Int64, partition string) {
	if strings.HasPrefix(partition, ledgerPrefix) {
		counter.Add(1)
	}
}

func (t probedTable) Get(ctx context.Context, keys ...backend.Key) ([][]byte, error) {
	if len(keys) > 0 {
		countLedger(&t.p.ledgerReads, keys[0].Partition)
	}
	return t.Table.Get(ctx, keys...)
}

func (t probedTable) Scan(ctx context.Context, span backend.Span) ([]backend.Row, error) {
	countLedger(&t.p.ledgerReads, span.Partition)
	if t.p.ledgerDown.Load() {
		return nil, backend.ErrUnavailable
	}
	return t.Table.Scan(ctx, span)
}

func (t probedTable) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	countLedger(&t.p.ledgerSwaps, partition)
	return t.Table.Swap(ctx, partition, changes...)
}
