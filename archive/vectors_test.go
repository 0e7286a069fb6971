package archive

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lethe/lethe/backend"
	"github.com/lethe/lethe/keyring"
	"github.com/lethe/lethe/retention"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

type vectorFields struct {
	ID                                      MessageID
	Sender                                  keyring.Handle
	Class                                   retention.Class
	EndToEnd                                bool
	Revision                                uint64
	Policy                                  retention.PolicyID
	Committed, Expiry, Sent                 backend.Time
	ContentType, ClientID, PolicyName, Body string
}

// vector is one test vector of docs/format.md. Package keyring checks the step
// from Ciphertext to Plaintext.
type vector struct {
	Name, Result                         string
	Seq, Last                            uint64
	Status                               Status
	Entry, Header, Ciphertext, Plaintext hexBytes
	Fields                               vectorFields
}

func readVectors(tb testing.TB) (vectors []vector) {
	data, err := os.ReadFile("testdata/vectors.json")
	require.NoError(tb, err)
	require.NoError(tb, json.Unmarshal(data, &vectors))
	require.NotEmpty(tb, vectors)
	return vectors
}

func TestFormatVectors(t *testing.T) {
	for _, v := range readVectors(t) {
		t.Run(v.Name, func(t *testing.T) {
			var e entry
			e.parse(backend.Entry{Seq: v.Seq, Data: v.Entry})
			switch v.Result {
			case "corrupt":
				require.ErrorIs(t, e.damage, backend.ErrCorrupt)
			case "newer format":
				require.ErrorIs(t, e.damage, backend.ErrNewerFormat)
			case "gap":
				require.Equal(t, []uint64{v.Seq, v.Last, uint64(v.Status)}, []uint64{e.First, e.Last, uint64(e.gap)})
				require.EqualValues(t, v.Entry, encodeGap(e.SeqRange, e.gap).Data)
			case "message":
				requireFields(t, &e, &v)
				fallthrough
			case "tampered":
				require.True(t, e.isRecord())
				require.EqualValues(t, v.Header, e.clearHeader)
				require.EqualValues(t, v.Header, e.appendTo(nil))
				require.EqualValues(t, v.Ciphertext, e.ciphertext)
				require.EqualValues(t, v.Entry, finishEntry(v.Seq, append(beginEntry(nil, recordType(e.kept), e.stamp), e.record...)).Data)
				require.Equal(t, "message", recordPurpose)
			default:
				t.Fatal("unknown result", v.Result)
			}
		})
	}
}

func requireFields(t *testing.T, e *entry, v *vector) {
	c, err := parseContent(v.Plaintext)
	require.NoError(t, err)
	require.Equal(t, v.Fields, vectorFields{
		e.id, e.sender, e.class, e.flags&flagEndToEnd != 0, e.revision, e.policy, e.committed, e.expiry, e.sent,
		string(c.contentType), string(c.clientID), string(c.policy), string(c.body),
	})
	require.EqualValues(t, v.Plaintext, appendContent(nil, c.draft()))
}

func (c content) draft() *Draft {
	return &Draft{ContentType: string(c.contentType), ClientID: string(c.clientID), Policy: string(c.policy), Body: c.body}
}
