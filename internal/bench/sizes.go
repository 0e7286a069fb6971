package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	goredis "github.com/redis/go-redis/v9"
)

func (t *trial) reportSizes(messages int, ours, theirs int64, peer string) error {
	return t.report(float64(theirs)/float64(ours),
		fmt.Sprintf("lethe %d B a message", ours/int64(messages)), fmt.Sprintf("%s %d B a message", peer, theirs/int64(messages)),
		fmt.Sprintf("body %d B", usualBody))
}

func bytesOnDisk(ctx context.Context, t *trial) error {
	l, err := t.newLibrary(ctx, 200)
	if err != nil {
		return err
	}
	// Reopening moves the write-ahead log into the tables.
	if err := l.reopenLethe(ctx, t); err != nil {
		return err
	}
	last := len(l.names) - 1
	err = errors.Join(l.read(ctx, l.page, last, l.each-pageSize), l.read(ctx, l.sqlite.page, last, l.each-pageSize),
		awaitQuiet(ctx), l.store.Close(), l.sqlite.close())
	if err != nil {
		return err
	}
	ours, err := sizeOf(l.dir)
	if err != nil {
		return err
	}
	theirs, err := sizeOf(l.sqlite.dir)
	if err != nil {
		return err
	}
	return t.reportSizes(l.size(), ours, theirs, "sqlite")
}

func sizeOf(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}

func bytesInRedis(ctx context.Context, t *trial) error {
	h, ours, theirs, err := t.unarchived(ctx, 40)
	if err != nil {
		return err
	}
	a, err := growth(ctx, t.connectRedis(ours.redis, 0), func() error { return fill(ctx, ours.nodes[0], h.size(), h.draft) })
	if err != nil {
		return err
	}
	b, err := growth(ctx, theirs.client, func() error { return theirs.fill(ctx, h, 0, h.size()) })
	if err != nil {
		return err
	}
	return t.reportSizes(h.size(), a, b, "plain")
}

// growth returns how much memory write adds to a server, leaving out the buffers
// of its clients and its append-only file.
func growth(ctx context.Context, client goredis.UniversalClient, write func() error) (int64, error) {
	used := func() (total int64, err error) {
		info := goredis.NewInfoCmd(ctx, "info", "memory")
		if err := client.Process(ctx, info); err != nil {
			return 0, err
		}
		for field, sign := range map[string]int64{"used_memory": 1, "mem_clients_normal": -1, "mem_aof_buffer": -1} {
			bytes, err := strconv.ParseInt(info.Item("Memory", field), 10, 64)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", field, err)
			}
			total += sign * bytes
		}
		return total, nil
	}
	before, err := used()
	if err != nil {
		return 0, err
	}
	if err := write(); err != nil {
		return 0, err
	}
	after, err := used()
	return after - before, err
}
