package wire

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
)

func FuzzFieldsRoundTripAndTruncationFails(f *testing.F) {
	f.Add(uint64(0), []byte{})
	f.Add(uint64(1<<64-1), make([]byte, 128))
	f.Fuzz(func(t *testing.T, number uint64, field []byte) {
		data := AppendBytes(AppendUints([]byte{Format}, number), field)
		r := Open(data)
		require.Equal(t, number, r.Uint())
		require.Equal(t, string(field), string(r.Bytes()))
		require.NoError(t, r.Err())
		require.Empty(t, r.Rest())
		require.Equal(t, number, ParseOrdered(Ordered(number)))
		for size := range data {
			r := Open(data[:size])
			r.Uint()
			require.Nil(t, r.Bytes())
			require.ErrorIs(t, r.Err(), backend.ErrCorrupt)
		}
	})
}

func TestNewerFormatIsNotCalledCorrupt(t *testing.T) {
	r := Open([]byte{Format + 1, 5})
	require.Zero(t, r.Uint())
	require.ErrorIs(t, r.Err(), backend.ErrNewerFormat)
	require.NotErrorIs(t, r.Err(), backend.ErrCorrupt)
}
