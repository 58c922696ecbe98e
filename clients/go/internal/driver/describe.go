package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"time"

	"guestwire.example/guestwire"
)

const headBytes = 4096

// describeOutcome builds the answer to a request. If err is set, value is the result so far.
func describeOutcome(value object, err error) object {
	if err == nil {
		ok := object{}
		maps.Copy(ok, value)
		return object{"ok": ok}
	}
	if err == errUnsupported {
		return object{"unsupported": true}
	}
	described := object{"message": err.Error(), "result": value}
	if typed, ok := errors.AsType[*guestwire.Error](err); ok {
		detail := object{
			"executionId": typed.ExecutionID, "started": string(typed.Started), "field": typed.Field, "limit": typed.Limit,
			"limitValue": typed.LimitValue, "step": typed.Step, "errno": typed.Errno, "path": typed.Path, "capability": typed.Capability,
		}
		maps.DeleteFunc(detail, func(_ string, value any) bool { return value == "" || value == uint64(0) })
		described["code"], described["detail"] = typed.Code, detail
	}
	return object{"error": described}
}

func describeExit(exit *guestwire.Exit) object {
	if code, ok := exit.Code(); ok {
		return object{"code": code}
	}
	if signal, ok := exit.Signal(); ok {
		return object{"signal": signal, "name": orNull(signal.Name())}
	}
	return nil
}

func describeRecord(record *guestwire.Record, err error) (object, error) {
	if err != nil {
		return nil, err
	}
	return object{
		"id": record.ID, "status": record.Status, "exit": describeExit(record.Exit), "cause": orNull(string(record.Cause)),
		"shortened": record.Shortened, "name": orNull(record.Name), "session": orNull(record.Session),
	}, nil
}

func describeResult(result *guestwire.Result, err error) (object, error) {
	if result == nil {
		return nil, err
	}
	record, _ := describeRecord(result.Record, nil)
	return object{"stdout": digestOf(result.Stdout), "stderr": digestOf(result.Stderr), "truncated": result.Truncated, "record": record}, err
}

func describeFile(info *guestwire.FileInfo, err error) (object, error) {
	if err != nil {
		return nil, err
	}
	kind := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}[info.Mode().Type()]
	return object{
		"name": info.Name(), "type": kind, "size": info.Size(), "mode": info.Mode().Perm(), "linkTarget": info.LinkTarget(), "version": info.Version(),
	}, nil
}

func digestOf(data []byte) object {
	sum := sha256.Sum256(data)
	return describeDigest(int64(len(data)), sum[:], data[:min(len(data), headBytes)])
}

func describeDigest(size int64, sum, head []byte) object {
	return object{"size": size, "sha256": hex.EncodeToString(sum), "head": append([]byte{}, head...)}
}

// drain reads source to its end, and returns a digest of it.
func drain(source io.Reader, pause time.Duration) (object, error) {
	hash, buffer := sha256.New(), make([]byte, 64<<10)
	var head []byte
	for size := int64(0); ; time.Sleep(pause) {
		n, err := source.Read(buffer)
		hash.Write(buffer[:n])
		head = append(head, buffer[:min(n, headBytes-len(head))]...)
		if size += int64(n); err == io.EOF {
			return describeDigest(size, hash.Sum(nil), head), nil
		} else if err != nil {
			return nil, err
		}
	}
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
