package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQuickstart(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), t.TempDir(), &out))
	require.Equal(t, `Today:
  1 alice: hi
  2 bob: the door code is 4711
A day later, the ephemeral message has expired:
  1 alice: hi
Erasing while alice is under a hold: deferred
After the release: final
Reading gives ErrErased: true
`, out.String())
}
