// Bench is a contender in the benchmark. For each line on stdin it does one round, and prints the figure.
//
//	bench TARGET exec CALLS                     the median milliseconds of /bin/true
//	bench TARGET stream BLOCK BYTES PROGRAM...  the MiB a second of a program that prints the file BLOCK over and over
package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"guestwire.example/guestwire"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: bench TARGET (exec CALLS | stream BLOCK BYTES PROGRAM...)")
	}
	ctx := context.Background()
	vm := must(guestwire.Config{Token: os.Getenv("GUESTWIRE_TOKEN")}.Connect(ctx, os.Args[1]))
	defer vm.Dispose(ctx)
	for lines, args := bufio.NewScanner(os.Stdin), os.Args[3:]; lines.Scan(); {
		if os.Args[2] == "exec" {
			fmt.Println(latency(ctx, vm, must(strconv.Atoi(args[0]))))
		} else {
			fmt.Println(rate(vm.Command(ctx, args[2], args[3:]...), must(os.ReadFile(args[0])), must(strconv.Atoi(args[1]))))
		}
	}
}

func latency(ctx context.Context, vm *guestwire.VM, calls int) float64 {
	times := make([]time.Duration, calls)
	for index := range times {
		begun := time.Now()
		must(vm.Command(ctx, "/bin/true").Output())
		times[index] = time.Since(begun)
	}
	slices.Sort(times)
	return times[(calls-1)/2].Seconds() * 1000
}

func rate(cmd *guestwire.Cmd, block []byte, total int) float64 {
	check, begun := &checker{block: block}, time.Now()
	cmd.Stdout = check
	if err := cmd.Run(); err != nil || check.seen != total {
		log.Fatalf("%d of %d bytes came: %v", check.seen, total, err)
	}
	return float64(total) / (1 << 20) / time.Since(begun).Seconds()
}

// A checker verifies that what is written to it is block, repeated over and over.
type checker struct {
	block []byte
	seen  int
}

func (c *checker) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		wanted := c.block[c.seen%len(c.block):]
		size := min(len(rest), len(wanted))
		if !bytes.Equal(rest[:size], wanted[:size]) {
			return 0, fmt.Errorf("the bytes are wrong after %d", c.seen)
		}
		c.seen, rest = c.seen+size, rest[size:]
	}
	return len(data), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
