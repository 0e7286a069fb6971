package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lethe/lethe/backend"
)

const oldestMajorVersion = 7

// survey is what the masters say about themselves.
type survey struct {
	cluster bool
	err     error
}

func probe(ctx context.Context, client goredis.UniversalClient, config Config) survey {
	var cluster atomic.Bool
	check := func(ctx context.Context, master *goredis.Client) error {
		facts, err := describe(ctx, master)
		if err != nil {
			return err
		}
		if facts["cluster_enabled"] == "1" {
			cluster.Store(true)
		}
		if problems := facts.problems(config); len(problems) > 0 {
			return fmt.Errorf("%w: redis at %s: %s", backend.ErrUnsafe, master.Options().Addr, strings.Join(problems, "; "))
		}
		return nil
	}

	var err error
	switch client := client.(type) {
	case *goredis.ClusterClient:
		err = client.ForEachMaster(ctx, check)
	case *goredis.Client:
		if err = check(ctx, client); err == nil && cluster.Load() {
			err = fmt.Errorf("%w: redis: the server is part of a Cluster, so it needs a ClusterClient", backend.ErrUnsafe)
		}
	}
	if err != nil && !errors.Is(err, backend.ErrUnsafe) {
		err = failure(err, false)
	}
	return survey{cluster: cluster.Load(), err: err}
}

// serverFacts holds INFO fields and settings by name. A hidden one is missing.
type serverFacts map[string]string

func describe(ctx context.Context, server *goredis.Client) (serverFacts, error) {
	info, err := server.Info(ctx).Result()
	if hasPrefix(err, "NOPERM ", "unknown command") {
		return nil, fmt.Errorf("%w: redis: INFO is needed to notice lost writes: %w", backend.ErrUnsafe, err)
	}
	if err != nil {
		return nil, err
	}
	facts := serverFacts{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		facts[name] = value
	}
	// Managed services block CONFIG, but INFO shows two of the settings.
	facts["maxmemory-policy"] = facts["maxmemory_policy"]
	facts["appendonly"] = map[string]string{"0": "no", "1": "yes"}[facts["aof_enabled"]]

	settings, err := server.ConfigGet(ctx, "*appendfsync*").Result()
	if err != nil && isTransient(err) {
		return nil, err
	}
	facts["appendfsync"] = settings["appendfsync"]
	facts["no-appendfsync-on-rewrite"] = settings["no-appendfsync-on-rewrite"]
	return facts, nil
}

func (f serverFacts) problems(config Config) []string {
	var problems []string
	major, _, _ := strings.Cut(f["redis_version"], ".")
	if version, err := strconv.Atoi(major); err == nil && version < oldestMajorVersion {
		problems = append(problems, fmt.Sprintf("version %s is older than %d.0", f["redis_version"], oldestMajorVersion))
	}
	if f["role"] != "master" {
		problems = append(problems, "the server is not a master")
	}
	if f["master_replid"] == "" {
		problems = append(problems, "INFO does not show master_replid, so lost writes would go unnoticed")
	}

	require := func(setting, want, waiver string) {
		got := f[setting]
		if got == want {
			return
		}
		if got == "" {
			got = "hidden"
		}
		problems = append(problems, fmt.Sprintf("%s is %s but must be %s (or set Config.%s)", setting, got, want, waiver))
	}
	if !config.AcceptLosingAcknowledgedMessagesOnCrash {
		const waiver = "AcceptLosingAcknowledgedMessagesOnCrash"
		require("appendonly", "yes", waiver)
		require("appendfsync", "always", waiver)
		require("no-appendfsync-on-rewrite", "no", waiver)
	}
	if !config.AcceptEvictionOfMessages {
		require("maxmemory-policy", "noeviction", "AcceptEvictionOfMessages")
	}
	return problems
}
