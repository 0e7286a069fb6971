package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/internal/input"
)

// Sealer encrypts the log's keys and free text. A ciphertext opens only for the
// purpose that it was sealed for.
type Sealer interface {
	SealInternal(ctx context.Context, purpose string, plaintext []byte) ([]byte, error)
	OpenInternal(ctx context.Context, purpose string, sealed []byte) ([]byte, error)
}

// Log is a program's view of the audit log. It is safe for concurrent use.
type Log struct {
	config    Config
	sealer    Sealer
	keys      backend.Table
	hashKey   []byte
	publicKey PublicKey
	storage   *storage
	appender  *appender
}

// Keeper adds to a Log what only Lethe itself may do: record its own actions,
// publish and prune.
type Keeper struct {
	*Log
	publisher publisher
	cases     []CaseLookup
}

// Open opens the log in a backend, and creates it if there is none. It returns
// [backend.ErrWrongKeys] if the backend's keys are not those of its log.
func Open(ctx context.Context, be *backend.Backend, sealer Sealer, config Config) (*Keeper, error) {
	if be == nil || be.Keys == nil || be.Data == nil || sealer == nil {
		return nil, input.Invalid("audit log", "needs a backend with both tables, and a sealer")
	}
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	// The data comes first: whoever wrote an entry had stored the keys by then.
	firstHead, err := be.Data.Get(ctx, headKey(0))
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	l := &Log{config: config, sealer: sealer, keys: be.Keys}
	id, err := l.loadIdentity(ctx, firstHead[0] == nil)
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	if config.Origin != "" && config.Origin != id.PublicKey.origin() {
		return nil, input.Invalid("audit origin", "differs from the one that the log was created with")
	}
	l.hashKey, l.publicKey = id.HashKey, id.PublicKey
	l.storage = &storage{table: be.Data, macKey: id.MACKey}
	l.appender = newAppender(l.storage)
	if firstHead[0] != nil {
		_, err := decodeRow(l.storage, backend.Row{Key: headKey(0), Value: firstHead[0]}, parseFrontier)
		if errors.Is(err, ErrTampered) {
			err = fmt.Errorf("%w, or %w", backend.ErrWrongKeys, err)
		}
		if err != nil {
			return nil, err
		}
	}
	return &Keeper{Log: l}, nil
}

// Record appends an entry for one of Lethe's own actions, with the trace id of
// ctx. The entry is on disk when Record returns nil. After an error it is absent,
// unless the error is [backend.ErrOutcomeUnknown]. It never appears twice.
func (k *Keeper) Record(ctx context.Context, event Event) error {
	if _, ok := classes[event.Action]; !ok {
		return input.Invalid("action", "is not one that Lethe records")
	}
	_, err := k.append(ctx, event, attachment{})
	return err
}

func (l *Log) append(ctx context.Context, event Event, extra attachment) (int64, error) {
	r, err := l.newRecord(ctx, event, extra)
	if err != nil {
		return 0, err
	}
	return l.appender.append(ctx, r)
}

// Size returns the number of entries ever recorded, pruned ones included.
func (l *Log) Size(ctx context.Context) (int64, error) {
	h, err := l.storage.head(ctx)
	return h.size, err
}
