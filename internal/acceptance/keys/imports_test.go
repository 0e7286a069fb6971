package keys

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHeadlinePackagesCompileNoDriver(t *testing.T) {
	const module = "github.com/lethe/lethe"
	for _, name := range []string{"keyring", "retention", "archive", "erasure", "audit"} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"/"+name).Output()
		require.NoError(t, err)
		packages := strings.Fields(string(out))
		require.Contains(t, packages, module+"/backend")
		for _, imported := range packages {
			require.NotRegexp(t, `lethe/backend/|pebble|redis|gocql|minio|hashicorp|^database/sql$`, imported, name)
		}
	}
}
