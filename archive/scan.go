package archive

import (
	"context"
	"errors"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
)

const (
	// maxScanStep is the most entries that a scan reads at a time.
	maxScanStep = 1024
	// expiredPatience is how many expired hot records a scan passes in a row
	// before it turns to the ledger, which skips them by the run.
	expiredPatience = 512
)

// errStop ends a scan early.
var errStop = errors.New("stop")

// scan visits a range of a log in order, across both tiers. Every seq up to the
// head is covered exactly once: by a record, a gap or a damaged entry. This is
// the one way in which records are read, and so the one place that decides
// between expired and lost.
type scan struct {
	log     conversationLog
	seqs    backend.SeqRange
	reverse bool
	// step is how many entries the visitor is likely to want.
	step int
	now  backend.Time
	// wants picks the cold runs whose rows are worth fetching. The rest are visited
	// as gaps. By default it picks those that have not expired.
	wants func(*run) bool
	// visit may keep the entry's slices, but not the entry.
	visit func(*entry) error

	// first, if set, is the answer to firstRead.
	first *backend.Slice
	// state is the log when the scan began.
	state snapshot

	k      *Keeper
	passed int // expired records in a row
	entry  entry
	// coldDown stops further tries to skip ahead.
	coldDown bool
}

func (s *scan) firstRead() backend.Read {
	return backend.Read{Log: s.log.id, Range: s.seqs, Reverse: s.reverse, Limit: s.step}
}

func (k *Keeper) scan(ctx context.Context, s *scan) error {
	s.k, s.passed = k, 0
	if err := s.run(ctx); !errors.Is(err, errStop) {
		return err
	}
	return nil
}

func (s *scan) run(ctx context.Context) error {
	read := s.firstRead()
	for started := false; !started || !empty(read.Range); started = true {
		state, slice, err := s.read(ctx, read)
		if err != nil {
			return err
		}
		if !started {
			s.state = state
			read.Range = overlap(read.Range, backend.SeqRange{First: state.base + 1, Last: state.Head})
		}
		for i, stored := range slice.Entries {
			if s.entry.parse(stored); doubled(slice.Entries, i) {
				s.entry = *damagedEntry(only(stored.Seq), ErrSeqConflict)
			}
			if read.Range, err = s.take(ctx, &state, read.Range, &s.entry); err != nil {
				return err
			}
		}
		if !slice.More {
			return s.hole(ctx, &state, read.Range)
		}
		if archived := overlap(read.Range, backend.SeqRange{First: 1, Last: state.archived}); s.passed > expiredPatience &&
			s.wants == nil && !s.coldDown && state.hasCopy(archived) && (!s.reverse || archived == read.Range) {
			if read.Range, err = s.skipAhead(ctx, read.Range, archived); err != nil {
				return err
			}
		}
		read.Limit = min(2*read.Limit, maxScanStep)
	}
	return nil
}

// skipAhead visits seqs that both tiers have from the cold one, and returns what is
// left. If that tier is down, the scan goes on in the hot one.
func (s *scan) skipAhead(ctx context.Context, left, seqs backend.SeqRange) (backend.SeqRange, error) {
	visit := s.visit
	defer func() { s.visit, s.passed = visit, 0 }()
	var refusal error
	s.visit = func(e *entry) error {
		left = s.past(left, e.SeqRange)
		refusal = visit(e)
		return refusal
	}
	err := s.cold(ctx, seqs)
	if s.coldDown = refusal == nil && errors.Is(err, backend.ErrUnavailable); s.coldDown {
		err = nil
	}
	return left, err
}

func (s *scan) read(ctx context.Context, read backend.Read) (state snapshot, slice backend.Slice, err error) {
	if s.first != nil && !s.first.State.Doubted {
		slice = *s.first
		state, err = s.log.snapshot(slice.State)
	} else {
		state, slice, err = s.k.read(ctx, s.log, read)
	}
	if s.first = nil; err == nil && state.Gate == backend.GateErased {
		err = keyring.ErrErased
	}
	return state, slice, err
}

// past returns what is left of seqs after done, in the scan's direction.
func (s *scan) past(seqs, done backend.SeqRange) backend.SeqRange {
	if s.reverse {
		seqs.Last = min(seqs.Last, done.First-1)
	} else {
		seqs.First = max(seqs.First, done.Last+1)
	}
	return seqs
}

// before returns the part of seqs that comes before next, in the scan's direction.
func (s *scan) before(seqs, next backend.SeqRange) backend.SeqRange {
	if s.reverse {
		seqs.First = max(seqs.First, next.Last+1)
	} else {
		seqs.Last = min(seqs.Last, next.First-1)
	}
	return seqs
}

// doubled reports whether the entry after entries[i] claims the same seq.
func doubled(entries []backend.Entry, i int) bool {
	return i+1 < len(entries) && entries[i+1].Seq == entries[i].Seq
}

// take visits a hot entry and what comes before it, and returns what is left.
func (s *scan) take(ctx context.Context, state *snapshot, left backend.SeqRange, e *entry) (backend.SeqRange, error) {
	if e.SeqRange = overlap(e.SeqRange, left); empty(e.SeqRange) {
		return left, nil
	}
	if hole := s.before(left, e.SeqRange); !empty(hole) {
		if err := s.hole(ctx, state, hole); err != nil {
			return left, err
		}
	}
	if e.damage != nil && !errors.Is(e.damage, ErrSeqConflict) && state.hasCopy(e.SeqRange) {
		return s.past(left, e.SeqRange), s.cold(ctx, e.SeqRange)
	}
	if s.passed++; e.isRecord() && !e.expired(s.now) {
		s.passed = 0
	}
	return s.past(left, e.SeqRange), s.visit(e)
}

// hole visits seqs at which the hot tier has no entry.
func (s *scan) hole(ctx context.Context, state *snapshot, seqs backend.SeqRange) error {
	if empty(seqs) {
		return nil
	}
	floor := state.floor
	var covering *entry
	if seqs.Last > floor {
		// A gap is stored at its first seq, which may lie outside the range.
		below := backend.Read{Range: backend.SeqRange{First: 1, Last: max(seqs.First, floor+1)}, Reverse: true, Limit: 1}
		now, slice, err := s.read(ctx, below)
		if err != nil {
			return err
		}
		if now.Head < seqs.Last {
			return errors.Join(backend.ErrUnavailable, errors.New("the hot tier lost writes during the read"))
		}
		if state, floor = &now, now.floor; len(slice.Entries) > 0 {
			covering = new(entry)
			covering.parse(slice.Entries[0])
		}
	}
	cold := overlap(seqs, backend.SeqRange{First: 1, Last: floor})
	hot := overlap(seqs, backend.SeqRange{First: floor + 1, Last: backend.MaxSeq})
	steps := []func() error{func() error { return s.cold(ctx, cold) }}
	if covering != nil && covering.gap != Unused && !empty(overlap(hot, covering.SeqRange)) {
		covering.SeqRange = overlap(hot, covering.SeqRange)
		hot.First = covering.Last + 1
		steps = append(steps, func() error { return s.visit(covering) })
	}
	// The cold tier makes up for what the hot one has lost, as far as it can.
	if copied := overlap(hot, backend.SeqRange{First: 1, Last: state.archived}); state.hasCopy(copied) {
		hot.First = copied.Last + 1
		steps = append(steps, func() error { return s.cold(ctx, copied) })
	}
	steps = append(steps, func() error { return s.missing(hot) })
	for i := range steps {
		if s.reverse {
			i = len(steps) - 1 - i
		}
		if err := steps[i](); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) missing(seqs backend.SeqRange) error {
	if empty(seqs) {
		return nil
	}
	return s.visit(damagedEntry(seqs, errMissing))
}
