package audit

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lethe/lethe/internal/input"
	"github.com/lethe/lethe/subject"
)

const maxOperations = 10_000

// Operation is something dangerous that the host does. Name, Ref, Counts and the
// subject's tenant are published as they stand.
type Operation struct {
	Name    string          // 1 to 64 of a-z, 0-9, '_', '.' and '-'; see [HostAction]
	Subject subject.Subject // zero for the whole store
	By      By              // required
	Result  Result
	Ref     string
	Counts  map[string]int64
}

// RecordOperations appends up to 10,000 entries, in order. To be sure that an act
// leaves a trace, record it as [Intended] and go on only if that succeeds.
//
// Invalid input records nothing. After [backend.ErrOutcomeUnknown], any number of
// the first operations may have been recorded.
func (l *Log) RecordOperations(ctx context.Context, operations ...Operation) error {
	if err := input.AtMost("operations", len(operations), maxOperations); err != nil {
		return err
	}
	records := make([]record, len(operations))
	for i, op := range operations {
		err := cmp.Or(validateOperationName(op.Name), validateHostInput(op.Subject, op.By))
		if err != nil {
			return err
		}
		records[i], err = l.newRecord(ctx, Event{
			Action: HostAction(op.Name), Tenant: op.Subject.Tenant(), Subject: l.Hash(op.Subject),
			By: op.By, Result: op.Result, Ref: op.Ref, Counts: op.Counts,
		}, attachment{})
		if err != nil {
			return err
		}
	}
	for done := 0; done < len(records); {
		batch := firstBlock(records[done:])
		if _, err := l.appender.append(ctx, batch...); err != nil {
			if done > 0 {
				return partlyWritten(fmt.Sprintf("the first %d operations are recorded", done), err)
			}
			return err
		}
		done += len(batch)
	}
	return nil
}

// firstBlock returns as many of the first records as fit in a block.
func firstBlock(records []record) []record {
	size := 0
	for i := range records {
		if size += recordBytes(records[i : i+1]); i > 0 && !fitsBlock(i+1, size) {
			return records[:i]
		}
	}
	return records
}

func validateHostInput(about subject.Subject, by By) error {
	return cmp.Or(validateOptional(about), by.Validate())
}

func validateOptional(s subject.Subject) error {
	if s == (subject.Subject{}) {
		return nil
	}
	return s.Validate()
}
