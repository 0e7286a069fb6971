package main

import (
	"slices"
	"strings"
	"testing"
)

const events = `{"Action":"output","Package":"empty","Output":"? empty [no test files]\n"}
{"Action":"skip","Package":"empty"}
{"Action":"build-output","ImportPath":"broken","Output":"syntax error\n"}
{"Action":"output","Package":"p","Test":"TestPasses","Output":"=== RUN TestPasses\n"}
{"Action":"output","Package":"p","Test":"TestPasses","Output":"chatter\n"}
{"Action":"pass","Package":"p","Test":"TestPasses"}
{"Action":"output","Package":"p","Test":"TestSkips","Output":"--- SKIP: TestSkips\n"}
{"Action":"skip","Package":"p","Test":"TestSkips"}
{"Action":"output","Package":"p","Test":"TestHangs","Output":"panic: test timed out\n"}
{"Action":"output","Package":"p","Output":"FAIL p\n"}
{"Action":"fail","Package":"p"}
`

func TestReport(t *testing.T) {
	const start, end = "? empty [no test files]\nsyntax error\n", "--- SKIP: TestSkips\npanic: test timed out\nFAIL p\n"
	for mode, want := range map[options]string{
		{}:              start + end,
		{verbose: true}: start + "=== RUN TestPasses\nchatter\n" + end,
		{json: true}:    events,
	} {
		var out strings.Builder
		skipped, err := report(&out, strings.NewReader(events), mode)
		if err != nil || !slices.Equal(skipped, []string{"p TestSkips"}) {
			t.Errorf("%+v: skipped %q, error %v; want TestSkips alone", mode, skipped, err)
		}
		if out.String() != want {
			t.Errorf("%+v: printed\n%s\nwant\n%s", mode, &out, want)
		}
	}
}
