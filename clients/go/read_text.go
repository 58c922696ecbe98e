package guestwire

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"
)

// ReadTextOptions selects a part of a file, and says what to do with bytes that are not text.
type ReadTextOptions struct {
	// Offset and Length select a range, in bytes. A Length of 0 reads to the end of the file.
	Offset, Length int64
	// Lossy replaces invalid UTF-8 with U+FFFD instead of failing.
	Lossy bool
}

// ReadText reads a file as UTF-8 text, keeping any byte order mark. Unless Lossy is set, it fails with
// [ErrInvalidArgument] on invalid UTF-8, because such bytes would not survive JSON and would be lost if the text were
// written back.
func (f Files) ReadText(ctx context.Context, path string, options ReadTextOptions) (string, error) {
	if options.Length < 0 {
		return "", invalid("Length", "is %d: give 0 for all of the file, or more", options.Length)
	}
	content, err := f.readRange(ctx, path, options.Offset, cmp.Or(options.Length, -1))
	switch {
	case err != nil:
		return "", err
	case utf8.Valid(content):
		return string(content), nil
	case options.Lossy:
		return strings.ToValidUTF8(string(content), "\ufffd"), nil
	}
	refusal := invalid("path", "%q holds bytes that are not UTF-8, or the range cuts a character: use ReadFile, or set Lossy", path)
	refusal.Path = path
	return "", refusal
}
