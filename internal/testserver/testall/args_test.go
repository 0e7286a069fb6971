package main

import (
	"strings"
	"testing"
)

func TestScanArgs(t *testing.T) {
	for args, want := range map[string]options{
		"":                         {},
		"-run TestX -count 2":      {},
		"-race ./backend/...":      {namesPackage: true},
		"-run=TestX .":             {namesPackage: true},
		". -v":                     {namesPackage: true, verbose: true},
		"-v=false --json":          {json: true},
		"-update -v":               {verbose: true},
		"-short -args -v ./a/path": {},
	} {
		if got := scanArgs(strings.Fields(args)); got != want {
			t.Errorf("scanArgs(%q) = %+v, want %+v", args, got, want)
		}
	}
}
