package main

import (
	"slices"
	"strings"
)

// options is what this command must know about the arguments that it passes on to go test.
type options struct {
	namesPackage bool
	verbose      bool
	json         bool
}

// switches are the flags of go test that take no value.
var switches = strings.Fields(`a artifacts asan benchmem buildvcs c cover failfast fullpath json
	linkshared modcacherw msan n race short trimpath v work x`)

func scanArgs(args []string) options {
	var found options
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			found.namesPackage = true
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch {
		case name == "args":
			return found
		case name == "v":
			found.verbose = value != "false"
		case name == "json":
			found.json = true
		case !hasValue && !slices.Contains(switches, name) && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			i++
		}
	}
	return found
}
