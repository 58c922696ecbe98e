package example;

import guestwire.v1.Event;
import guestwire.v1.Execution;
import guestwire.v1.Output;
import guestwire.v1.OutputStream;
import guestwire.v1.ProcessServiceGrpc;
import guestwire.v1.SpawnRequest;
import guestwire.v1.StreamRequest;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.Iterator;
import java.util.List;

/** Runs one program in a guest, with nothing but the client that grpc-java generates from the schema. */
public final class Run {
  // System.out would hide a failed write.
  private static final FileOutputStream STDOUT = new FileOutputStream(FileDescriptor.out);
  private static final FileOutputStream STDERR = new FileOutputStream(FileDescriptor.err);

  private Run() {}

  public static void main(String[] words) {
    if (words.length < 2) {
      System.err.println("usage: example.Run unix:///PATH PROGRAM [ARGUMENT...]");
      System.exit(125);
    }
    // By default the socket's path is sent as the host's name, which HTTP/2 does not allow.
    ManagedChannel channel =
        Grpc.newChannelBuilder(words[0], InsecureChannelCredentials.create())
            .overrideAuthority("guest")
            .build();
    try {
      Execution record = run(channel, words[1], List.of(words).subList(2, words.length));
      if (!record.getSucceeded()) {
        System.err.println(record.getStatus() + " " + record.getExit());
      }
      System.exit(record.getSucceeded() ? 0 : 1);
    } catch (IOException | StatusRuntimeException error) {
      System.err.println(error.getMessage());
      System.exit(125);
    }
  }

  /** Copies the program's output as it comes, and returns the final record. */
  private static Execution run(ManagedChannel channel, String command, List<String> args)
      throws IOException {
    // With no id, the backend stops the program if this caller goes away.
    SpawnRequest start = SpawnRequest.newBuilder().setCommand(command).addAllArgs(args).build();
    StreamRequest request = StreamRequest.newBuilder().setStart(start).build();
    Iterator<Event> events = ProcessServiceGrpc.newBlockingStub(channel).stream(request);
    while (events.hasNext()) {
      Event event = events.next();
      if (event.hasOutput()) {
        Output output = event.getOutput();
        boolean isStdout = output.getStream() == OutputStream.OUTPUT_STREAM_STDOUT;
        output.getData().writeTo(isStdout ? STDOUT : STDERR);
      } else if (event.hasEnd()) {
        return event.getEnd();
      }
    }
    throw new IOException("the stream closed without an end, so the outcome is unknown");
  }
}
