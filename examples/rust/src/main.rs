//! Runs one program in a guest, with nothing but the client that tonic generates from the schema.

use std::error::Error;
use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use v1::process_service_client::ProcessServiceClient;
use v1::{Execution, OutputStream, SpawnRequest, StreamRequest, event, stream_request};

// prost does not box the large messages of a oneof, and this example uses few of the types.
#[allow(clippy::large_enum_variant, dead_code)]
mod v1 {
    tonic::include_proto!("guestwire.v1");
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [target, command, args @ ..] = words.as_slice() else {
        eprintln!("usage: guestwire-example unix:///PATH PROGRAM [ARGUMENT...]");
        return ExitCode::from(125);
    };
    match run(target, command, args).await {
        Ok(record) if record.succeeded => ExitCode::SUCCESS,
        Ok(record) => {
            eprintln!("{} {:?}", record.status().as_str_name(), record.exit);
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(125)
        }
    }
}

/// Copies the program's output as it comes, and returns the final record.
async fn run(target: &str, command: &str, args: &[String]) -> Result<Execution, Box<dyn Error>> {
    let mut client = ProcessServiceClient::connect(target.to_owned()).await?;
    // With no id, the backend stops the program if this caller goes away.
    let start = SpawnRequest {
        command: command.to_owned(),
        args: args.to_vec(),
        ..Default::default()
    };
    let request = StreamRequest {
        execution: Some(stream_request::Execution::Start(start)),
        ..Default::default()
    };
    let mut events = client.stream(request).await?.into_inner();
    while let Some(event) = events.message().await? {
        match event.kind {
            Some(event::Kind::Output(output)) if output.stream() == OutputStream::Stdout => {
                stdout().write_all(&output.data)?;
                stdout().flush()?;
            }
            Some(event::Kind::Output(output)) => stderr().write_all(&output.data)?,
            Some(event::Kind::End(record)) => return Ok(record),
            _ => {}
        }
    }
    Err("the stream closed without an end, so the outcome is unknown".into())
}
