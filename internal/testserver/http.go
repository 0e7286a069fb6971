package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// httpClient ignores proxy variables and leaves no idle connection for a leak check to find.
var httpClient = &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// callHTTP returns the body of a successful response.
func callHTTP(method, url string, header http.Header, body string) (string, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	response, err := httpClient.Do(request)
	if err != nil {
		return "", err
	}
	reply, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return "", err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s: %s", method, url, response.Status, reply)
	}
	return string(reply), nil
}
