// Example-backend serves the core of the guestwire protocol, the profile core/1, on a Unix socket.
// It is written from docs/specification.md and the schema alone. Each file names the rules that it keeps.
//
// Read these files first. They are what a backend needs for the profile exec/1, which is Info and Exec:
//
//	main.go         starts and stops the backend
//	server.go       serves HTTP/2, checks the token, and refuses the methods that are not here
//	info.go         declares the capabilities and limits
//	errors.go       makes errors
//	exec.go         answers Exec
//	validate.go     checks a start's form
//	registry.go     runs each id once
//	execution.go    follows one execution from its start to its final status
//	environment.go  puts a program's variables together
//	launch.go       starts a program
//	input.go        feeds its input
//	output.go       reads its output
//	reaper.go       learns its exit
//	tree.go         finds its processes
//	stop.go         stops them
//	owner.go        notices that the caller has gone
//
// These add the rest of core/1:
//
//	calls.go        answers Spawn, Get, Cancel and Ack
//	stream.go       answers Stream
//	log.go          keeps output for streams
//	write_input.go  answers WriteInput
//	signal.go       answers Signal
//	retention.go    drops old records
//	filters.go      waits for a filter on a program's output
//	shell.go        serves shell_text
//
// One mutex, mu, guards all state. Each call and each goroutine takes it at its beginning, and lets go of it only
// to wait, so every other function can assume that it is held.
package main
