package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// event is one line of go test -json.
type event struct {
	Action  string
	Package string
	Test    string
	Output  string
}

// report turns the events of go test -json back into ordinary output and lists the skipped tests.
func report(out io.Writer, events io.Reader, options options) (skipped []string, err error) {
	quiet := quietOutput{}
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadString('\n')
		if line == "" && errors.Is(err, io.EOF) {
			return skipped, nil
		}
		if line == "" {
			return skipped, err
		}
		var e event
		if json.Unmarshal([]byte(line), &e) != nil {
			e = event{Output: line}
		}
		// A package without test files is "skipped" too, but names no test.
		if e.Action == "skip" && e.Test != "" {
			skipped = append(skipped, e.Package+" "+e.Test)
		}
		text := e.Output
		if options.json {
			text = line
		} else if !options.verbose {
			text = quiet.filter(e)
		}
		if _, err := io.WriteString(out, text); err != nil {
			return skipped, err
		}
	}
}

// quietOutput holds each package's output until its tests end, and drops that of those which pass.
type quietOutput map[string][]event

// filter returns the text that e makes due.
func (q quietOutput) filter(e event) string {
	switch {
	case isProgress(e):
	case e.Output != "" && (strings.HasPrefix(e.Test, "Benchmark") || e.Test == "" && len(q[e.Package]) == 0):
		return e.Output
	case e.Output != "":
		q[e.Package] = append(q[e.Package], e)
	case e.Action == "pass" && e.Test != "":
		q[e.Package] = slices.DeleteFunc(q[e.Package], func(held event) bool { return held.Test == e.Test })
	case e.Test == "" && (e.Action == "pass" || e.Action == "fail"):
		// What is left includes tests that never ended, which is where a timeout or a crash shows.
		var text strings.Builder
		for _, held := range q[e.Package] {
			text.WriteString(held.Output)
		}
		delete(q, e.Package)
		return text.String()
	}
	return ""
}

// isProgress reports whether e is a line that go test prints only with -v.
func isProgress(e event) bool {
	return strings.HasPrefix(e.Output, "=== ") || e.Output == "PASS\n" || e.Output == e.Test+"\n"
}
