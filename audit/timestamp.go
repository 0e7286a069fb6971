package audit

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/digitorus/pkcs7"
	"github.com/digitorus/timestamp"

	"github.com/lethe/lethe/internal/input"
)

const (
	timestampTimeout  = 30 * time.Second
	maxTimestampBytes = 64 << 10
)

// TimestampAuthority is an RFC 3161 service. It sees only hashes of checkpoints.
type TimestampAuthority struct {
	URL string
	// Roots must vouch for the authority's signing certificate.
	Roots *x509.CertPool
	// Client defaults to http.DefaultClient.
	Client *http.Client
}

func (a *TimestampAuthority) validate() error {
	if a == nil {
		return nil
	}
	if u, err := url.Parse(a.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return input.Invalid("timestamp authority", "needs an http or https URL")
	}
	if a.Roots == nil {
		return input.Invalid("timestamp authority", "needs root certificates")
	}
	return nil
}

// stamp returns a checked TimeStampResp for data.
func (a *TimestampAuthority) stamp(ctx context.Context, data []byte) ([]byte, error) {
	nonce, err := rand.Int(rand.Reader, new(big.Int).Lsh(big.NewInt(1), 128))
	if err != nil {
		return nil, err
	}
	query, err := timestamp.CreateRequest(bytes.NewReader(data),
		&timestamp.RequestOptions{Hash: crypto.SHA256, Certificates: true, Nonce: nonce})
	if err != nil {
		return nil, err
	}
	reply, err := a.post(ctx, query)
	if err != nil {
		return nil, err
	}
	stamp, err := checkTimestamp(reply, data, a.Roots)
	if err != nil {
		return nil, err
	}
	if stamp.Nonce == nil || stamp.Nonce.Cmp(nonce) != 0 {
		return nil, errors.New("the timestamp answers another request")
	}
	return reply, nil
}

func (a *TimestampAuthority) post(ctx context.Context, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timestampTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.URL, bytes.NewReader(query))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/timestamp-query")
	response, err := cmp.Or(a.Client, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxTimestampBytes))
}

// checkTimestamp checks that a TimeStampResp is about data, and that its signer
// was a timestamp authority under roots at the time that it states.
func checkTimestamp(reply, data []byte, roots *x509.CertPool) (stamp *timestamp.Timestamp, err error) {
	defer func() {
		// The BER reader behind these calls is not hardened against hostile input.
		if recover() != nil {
			stamp, err = nil, errors.New("the timestamp is malformed")
		}
	}()
	if len(reply) > maxTimestampBytes {
		return nil, errors.New("the timestamp is too large")
	}
	if stamp, err = timestamp.ParseResponse(reply); err != nil {
		return nil, err
	}
	if digest := sha256.Sum256(data); stamp.HashAlgorithm != crypto.SHA256 || !bytes.Equal(stamp.HashedMessage, digest[:]) {
		return nil, errors.New("the timestamp is about other data")
	}
	// ParseResponse checks no chain, and no signature if the token has no certificate.
	token, err := pkcs7.Parse(stamp.RawToken)
	if err != nil {
		return nil, err
	}
	if signer := token.GetOnlySigner(); signer == nil || !slices.Contains(signer.ExtKeyUsage, x509.ExtKeyUsageTimeStamping) {
		return nil, errors.New("the signer is not a timestamp authority")
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range token.Certificates {
		intermediates.AddCert(certificate)
	}
	return stamp, token.VerifyWithOpts(x509.VerifyOptions{
		Roots: roots, Intermediates: intermediates, CurrentTime: stamp.Time,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping},
	})
}
