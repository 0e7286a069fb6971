package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gocql/gocql"
	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

const (
	plainTable     = "plain_records"
	plainInserters = 64
	// plainReadAhead is how many conversations are read from Redis in one pipeline.
	plainReadAhead = 128
)

// plainArchiver copies what a plainRedis has in its outbox to CQL. It is the only
// archiver and runs while nothing appends, so it needs no claims.
type plainArchiver struct {
	hot  *plainRedis
	cold keyspaces
}

type plainRow struct {
	conversation string
	goredis.Z
}

func newPlainArchiver(ctx context.Context, hot *plainRedis, cold keyspaces) (*plainArchiver, error) {
	create := fmt.Sprintf("CREATE TABLE %s.%s (tenant text, conversation text, seq bigint, record blob, PRIMARY KEY ((tenant, conversation), seq))",
		cold.Keyspace, plainTable)
	return &plainArchiver{hot, cold}, cold.session.Query(create).WithContext(ctx).Exec()
}

// drain empties the outbox of a single server.
func (a *plainArchiver) drain(ctx context.Context) error {
	const outbox, marks = tenant + ":outbox", tenant + ":archived"
	client := a.hot.client
	for {
		conversations, err := client.ZRange(ctx, outbox, 0, plainReadAhead-1).Result()
		if err != nil || len(conversations) == 0 {
			return err
		}
		archived, err := client.ZMScore(ctx, marks, conversations...).Result()
		if err != nil {
			return err
		}
		pipe, reads := client.Pipeline(), make([]*goredis.ZSliceCmd, len(conversations))
		for i, conversation := range conversations {
			reads[i] = pipe.ZRangeArgsWithScores(ctx, goredis.ZRangeArgs{
				Key: a.hot.names[conversation].records, ByScore: true, Start: "(" + strconv.Itoa(int(archived[i])), Stop: "+inf",
			})
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		var rows []plainRow
		for i, conversation := range conversations {
			for _, record := range reads[i].Val() {
				rows, archived[i] = append(rows, plainRow{conversation, record}), record.Score
			}
			pipe.ZAdd(ctx, marks, goredis.Z{Score: archived[i], Member: conversation})
			pipe.ZRem(ctx, outbox, conversation)
		}
		if err := a.insert(ctx, rows); err != nil {
			return err
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
}

func (a *plainArchiver) insert(ctx context.Context, rows []plainRow) error {
	// The driver prepares the statement on first use.
	insert := fmt.Sprintf("INSERT INTO %s.%s (tenant, conversation, seq, record) VALUES (?, ?, ?, ?) USING TTL %.0f",
		a.cold.Keyspace, plainTable, lifetime.Seconds())
	group, ctx := errgroup.WithContext(ctx)
	for first := range plainInserters {
		group.Go(func() error {
			// Each goroutine has a stretch of its own, so that they seldom meet in a partition.
			for _, row := range rows[first*len(rows)/plainInserters : (first+1)*len(rows)/plainInserters] {
				query := a.cold.session.Query(insert, tenant, row.conversation, int64(row.Score), row.Member)
				if err := query.Consistency(gocql.Quorum).WithContext(ctx).Exec(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
