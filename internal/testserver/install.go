package testserver

import (
	"fmt"
	"os"
	"path/filepath"
)

// EnvServers names the variable that holds the directory printed by scripts/install-servers.
// Setting it enables the tests that start servers.
const EnvServers = "LETHE_TEST_SERVERS"

// installed returns the path of a file that scripts/install-servers provides.
func installed(name string) (string, error) {
	dir, err := serversDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("run scripts/install-servers first: %w", err)
	}
	return path, nil
}

// serversDir falls back on the script's own default, so that a benchmark needs no variable.
func serversDir() (string, error) {
	if dir := os.Getenv(EnvServers); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv("LETHE_CACHE"); dir != "" {
		return filepath.Abs(filepath.Join(dir, "servers"))
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "lethe", "servers"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the installed servers: %w", err)
	}
	return filepath.Join(home, ".cache", "lethe", "servers"), nil
}
