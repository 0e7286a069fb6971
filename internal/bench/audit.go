package main

import (
	"context"
	"fmt"
	"time"

	"github.com/lethe/lethe"
	"github.com/lethe/lethe/audit"
	"github.com/lethe/lethe/backend/localdir"
	"github.com/lethe/lethe/subject"
)

const (
	verifyLimit = 10 * time.Second
	auditBatch  = 10_000
)

func largeAudit(ctx context.Context, t *trial) error {
	dir, err := t.tempDir()
	if err != nil {
		return err
	}
	bucket, err := localdir.Open(dir)
	if err != nil {
		return err
	}
	store, err := t.openEmbedded(ctx, lethe.Config{Audit: audit.Config{Bucket: bucket}})
	if err != nil {
		return err
	}
	count := t.scaled(million)
	operations := make([]audit.Operation, min(count, auditBatch))
	for i, user := range numbered("user-", len(operations)) {
		operations[i] = audit.Operation{Name: "user.suspend", Subject: subject.User(tenant, user), By: by, Result: audit.Done}
	}
	for left := count; left > 0; left -= auditBatch {
		if err := store.Audit.RecordOperations(ctx, operations[:min(left, auditBatch)]...); err != nil {
			return err
		}
	}
	// Maintenance signs and publishes the log.
	if err := store.Maintain(ctx); err != nil {
		return err
	}
	verifiers := [...]func() (audit.Report, error){
		func() (audit.Report, error) { return store.Audit.Verify(ctx) },
		func() (audit.Report, error) {
			return audit.VerifyBucket(ctx, bucket, store.Audit.PublicKey(), audit.VerifyOptions{})
		},
	}
	var took [len(verifiers)]time.Duration
	for i, verify := range verifiers {
		if err := awaitQuiet(ctx); err != nil {
			return err
		}
		var report audit.Report
		err := t.profiled(func() (err error) {
			start := time.Now()
			report, err = verify()
			took[i] = time.Since(start)
			return err
		})
		if err != nil {
			return err
		}
		if report.Tree.Size < int64(count) {
			return fmt.Errorf("only %d of %d entries were verified", report.Tree.Size, count)
		}
	}
	return t.report(verifyLimit.Seconds()/max(took[0], took[1]).Seconds(),
		fmt.Sprintf("%d entries, stored %v, published %v, limit %v", count, brief(took[0]), brief(took[1]), verifyLimit))
}
