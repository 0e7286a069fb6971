package holds

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lethe/lethe/backend"
)

// call is one call to a driver.
type call struct {
	op        string
	partition string
	rows      []backend.ColdRow
}

func (c call) writesAudit() bool {
	return (c.op == "swap" || c.op == "put") && strings.HasPrefix(c.partition, "audit")
}

var errDown = fmt.Errorf("%w: injected", backend.ErrUnavailable)

// tap passes calls on to the real drivers, unless its hook fails them.
type tap struct {
	be   *backend.Backend
	hook atomic.Pointer[func(call) error]
	logs sync.Map // of each backend.LogID that was appended to
}

func newTap(be *backend.Backend) *tap {
	p := &tap{be: be}
	be.Keys, be.Data, be.Hot = tappedTable{be.Keys, p}, tappedTable{be.Data, p}, tappedHot{be.Hot, p}
	if be.Cold != nil {
		be.Cold = tappedCold{be.Cold, p}
	}
	return p
}

func (p *tap) intercept(hook func(call) error) { p.hook.Store(&hook) }
func (p *tap) heal()                           { p.hook.Store(nil) }

func (p *tap) failWhere(match func(call) bool) {
	p.intercept(func(c call) error {
		if match(c) {
			return errDown
		}
		return nil
	})
}

func (p *tap) pass(c call, do func() error) error {
	if hook := p.hook.Load(); hook != nil {
		if err := (*hook)(c); err != nil {
			return err
		}
	}
	return do()
}

type tappedTable struct {
	backend.Table
	tap *tap
}

func (t tappedTable) Get(ctx context.Context, keys ...backend.Key) (values [][]byte, err error) {
	err = t.tap.pass(call{op: "get"}, func() error { values, err = t.Table.Get(ctx, keys...); return err })
	return values, err
}

func (t tappedTable) Scan(ctx context.Context, span backend.Span) (rows []backend.Row, err error) {
	err = t.tap.pass(call{op: "scan"}, func() error { rows, err = t.Table.Scan(ctx, span); return err })
	return rows, err
}

func (t tappedTable) Swap(ctx context.Context, partition string, changes ...backend.Change) error {
	return t.tap.pass(call{op: "swap", partition: partition}, func() error { return t.Table.Swap(ctx, partition, changes...) })
}

func (t tappedTable) Put(ctx context.Context, rows ...backend.Row) error {
	c := call{op: "put"}
	if len(rows) > 0 {
		c.partition = rows[0].Partition
	}
	return t.tap.pass(c, func() error { return t.Table.Put(ctx, rows...) })
}

type tappedHot struct {
	backend.HotLog
	tap *tap
}

func (h tappedHot) Append(ctx context.Context, appends []backend.Append) []backend.AppendResult {
	for _, a := range appends {
		h.tap.logs.Store(a.Log, true)
	}
	return h.HotLog.Append(ctx, appends)
}

func (h tappedHot) Read(ctx context.Context, reads ...backend.Read) (slices []backend.Slice, err error) {
	err = h.tap.pass(call{op: "read"}, func() error { slices, err = h.HotLog.Read(ctx, reads...); return err })
	return slices, err
}

func (h tappedHot) Edit(ctx context.Context, edit backend.Edit) error {
	return h.tap.pass(call{op: "edit"}, func() error { return h.HotLog.Edit(ctx, edit) })
}

type tappedCold struct {
	backend.ColdLog
	tap *tap
}

func (c tappedCold) Write(ctx context.Context, log backend.LogID, rows []backend.ColdRow) error {
	return c.tap.pass(call{op: "write", rows: rows}, func() error { return c.ColdLog.Write(ctx, log, rows) })
}

func (c tappedCold) Drop(ctx context.Context, log backend.LogID, bucket uint64) error {
	return c.tap.pass(call{op: "drop"}, func() error { return c.ColdLog.Drop(ctx, log, bucket) })
}
