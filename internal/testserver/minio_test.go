package testserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestMinIOSupportsObjectLock(t *testing.T) {
	t.Parallel()
	minio := NewMinIO(t)
	_, err := callS3(minio, http.MethodPut, "/locked", "")
	must(t, err)
	reply, err := callS3(minio, http.MethodGet, "/locked", "object-lock=")
	must(t, err)
	if !strings.Contains(reply, "<ObjectLockEnabled>Enabled") {
		t.Fatalf("Object Lock is off: %s", reply)
	}
}

// callS3 makes an empty request, signed with Signature Version 4, that asks for Object Lock.
func callS3(m *MinIO, method, path, query string) (string, error) {
	const (
		payload       = "UNSIGNED-PAYLOAD"
		signedHeaders = "host;x-amz-bucket-object-lock-enabled;x-amz-content-sha256;x-amz-date"
	)
	now := time.Now().UTC().Format("20060102T150405Z")
	scope := now[:len("20060102")] + "/" + m.Region + "/s3/aws4_request"
	canonical := strings.Join([]string{
		method, path, query,
		"host:" + m.Addr, "x-amz-bucket-object-lock-enabled:true", "x-amz-content-sha256:" + payload, "x-amz-date:" + now,
		"", signedHeaders, payload,
	}, "\n")
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", now, scope, sha256.Sum256([]byte(canonical)))
	signature := []byte("AWS4" + m.SecretKey)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	return callHTTP(method, m.URL+path+"?"+query, http.Header{
		"X-Amz-Bucket-Object-Lock-Enabled": {"true"},
		"X-Amz-Content-Sha256":             {payload},
		"X-Amz-Date":                       {now},
		"Authorization": {fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x",
			m.AccessKey, scope, signedHeaders, signature)},
	}, "")
}
