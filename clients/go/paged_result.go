package guestwire

import (
	"context"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const resultPageBytes = 256 << 10

// readResultInPages rebuilds the answer to an Exec from the execution's log.
//
// The answer is one message, so after a cut it starts again from its first byte. On a link that is cut more often than
// it can carry that message, the answer would never arrive. ReadOutput gives the same output in pages, from a cursor.
//
// It returns nil if the log cannot stand in for the answer, and the caller must then repeat the Exec. Call it only after
// an answer has begun to arrive, since nothing else shows that the id belongs to this command.
func (st *start) readResultInPages(ctx context.Context, maxOutputBytes int64) (*pb.ExecResponse, error) {
	ch := st.starts.channel
	if !ch.has("records") {
		return nil, nil
	}
	answer := new(pb.ExecResponse)
	for cursor := uint64(0); ; {
		request := &pb.ReadOutputRequest{
			Id: st.id, InstanceId: st.calls.instanceID, Cursor: cursor, MaxBytes: new(uint32(resultPageBytes)), WaitMs: new(uint32(0)),
		}
		page, err := call(ctx, ch, ch.process.ReadOutput, request, callOptions{})
		record, err := recordIn(page, err)
		if err != nil {
			return nil, err
		}
		end := page.Record.OutputBytes
		if page.Record.OutputLeftOpen {
			// Children that were left running may have added to the log since the Exec ended, and that is no part of
			// its result. The backend set Acknowledged to the end of the result when it answered.
			end = page.Record.Acknowledged
		}
		if cursor == 0 {
			answer.Record = page.Record
		}
		// After a restore from a snapshot the program may end a second time, with other output.
		sameRun := record.Final() && page.Record.FinishedAt.AsTime().Equal(answer.Record.FinishedAt.AsTime())
		// Past the limit, only the answer says which bytes of each stream were left out.
		if !sameRun || end > uint64(maxOutputBytes) || end < max(cursor, page.Record.GetExitCursor()) {
			return nil, nil
		}

		pageStart := cursor
		for _, output := range page.Output {
			if output.Cursor != cursor+uint64(len(output.Data)) {
				break
			}
			wanted := output.Data[:min(uint64(len(output.Data)), end-cursor)]
			if output.Stream == pb.OutputStream_OUTPUT_STREAM_STDOUT {
				answer.Stdout = append(answer.Stdout, wanted...)
			} else {
				answer.Stderr = append(answer.Stderr, wanted...)
			}
			cursor += uint64(len(wanted))
		}
		if cursor == end {
			answer.Record.OutputBytes = end
			return answer, nil
		}
		if cursor == pageStart {
			// The log has a gap here.
			return nil, nil
		}
	}
}
