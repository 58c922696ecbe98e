package guestwire

import (
	"context"
	"io"
	"net/http"
)

// httpClient carries the calls of a session that speaks HTTP/2.
type httpClient struct{}

func (httpClient) Do(request *http.Request) (*http.Response, error) {
	a := attemptOf(request.Context())
	if !a.retries.markSent() {
		return nil, a.lost(context.Canceled)
	}
	if a.token != "" {
		request.Header.Set("Authorization", a.authorization())
	}
	response, err := a.session.RoundTrip(request)
	if err != nil {
		return nil, a.lost(err)
	}
	a.status.Store(int32(response.StatusCode))
	body := &boundedBody{response.Body, a, a.maxBytes}
	if response.StatusCode != http.StatusOK {
		body.maxBytes = maxErrorBytes
	}
	response.Body = body
	return response, nil
}

// A boundedBody ends a message that is too large. Connect's own limit would read it to its end first.
type boundedBody struct {
	io.ReadCloser
	attempt  *attempt
	maxBytes int64
}

func (b *boundedBody) Read(data []byte) (int, error) {
	a := b.attempt
	a.heard()
	n, err := b.ReadCloser.Read(data)
	if a.read.Add(int64(n)) > b.maxBytes {
		err = brokenReply("a message is over the limit of %d bytes", b.maxBytes)
		a.fail(err)
	} else if err != nil && err != io.EOF {
		err = a.lost(err)
	}
	return n, err
}
