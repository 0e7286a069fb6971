package audit

import (
	"context"
	"errors"
	"time"
)

// outcomeTimeout bounds the recording of an act whose caller has given up.
const outcomeTimeout = 5 * time.Second

// Do records event as Intended, runs act only if that worked, and records how it
// went. act may add counts to the event.
func (k *Keeper) Do(ctx context.Context, event Event, act func(*Event) error) error {
	event.Result = Intended
	if err := k.Record(ctx, event); err != nil {
		return err
	}
	event.Result = Done
	err := act(&event)
	if err != nil {
		event.Result = Failed
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outcomeTimeout)
	defer cancel()
	return errors.Join(err, k.Record(ctx, event))
}
