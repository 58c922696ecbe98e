//go:build full

package guestwire_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"guestwire.example/guestwire"
	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

func TestFullASearchWithEndlessEmptyPagesIsRefused(t *testing.T) {
	var pages atomic.Int64
	vm := backend(t, guestwire.Config{}, func(w http.ResponseWriter, r *http.Request) {
		says(&pb.FindResponse{NextPageToken: fmt.Sprint(pages.Add(1))})(w, r)
	})
	fails(t, errorOf(vm.Files.Glob(t.Context(), "/*")), guestwire.ErrProtocol, "does not move on")
	equal(t, pages.Load(), 100_001)
}
