import { render, type VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, type ExecRecord, type GuestRecord, rememberToken, token, Unauthenticated } from "./api.ts";
import { Detail } from "./detail.tsx";
import { ExecList, Launcher } from "./execs.tsx";
import { GuestCard } from "./guests.tsx";
import { usePoll } from "./poll.ts";

const POLL_MS = 1500;

function App(): VNode {
  const [signedIn, setSignedIn] = useState(token() !== "");
  const [refused, setRefused] = useState(false);
  const leave = (wrongToken: boolean): void => {
    rememberToken("");
    setRefused(wrongToken);
    setSignedIn(false);
  };
  return signedIn ? <Console leave={leave} /> : <SignIn refused={refused} done={() => setSignedIn(true)} />;
}

function Brand(): VNode {
  return (
    <h1 class="brand">
      <img src="icon.svg" alt="" />
      guestwire <span>gateway</span>
    </h1>
  );
}

function SignIn({ refused, done }: { refused: boolean; done(): void }): VNode {
  const submit = (event: Event): void => {
    event.preventDefault();
    rememberToken(String(new FormData(event.currentTarget as HTMLFormElement).get("token")).trim());
    done();
  };
  return (
    <form class="sign-in" onSubmit={submit}>
      <Brand />
      <label for="token">Token</label>
      <input id="token" name="token" type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" />
      <p class={refused ? "problem" : "faint"} role={refused ? "alert" : undefined}>
        {refused ? "That is not this gateway's token." : "The gateway printed it at its first start."}
      </p>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}

/** What is chosen is kept in the URL's fragment, so a reload comes back to it. */
function useChoice(name: string): [string, (value: string) => void] {
  const all = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
  const [value, setValue] = useState(() => (all().get(name) ?? "").replace(/[^\w.-]/g, ""));
  const choose = (next: string): void => {
    const choices = all();
    if (next) choices.set(name, next);
    else choices.delete(name);
    history.replaceState(null, "", `#${choices}`);
    setValue(next);
  };
  return [value, choose];
}

function Console({ leave }: { leave(wrongToken: boolean): void }): VNode {
  const [chosenGuest, chooseGuest] = useChoice("guest");
  const [execId, chooseExec] = useChoice("exec");
  const [problem, setProblem] = useState("");
  const load = async () => ({
    ...(await call<{ guests: GuestRecord[] }>("GET", "guests")),
    ...(await call<{ execs: ExecRecord[] }>("GET", "execs")),
  });
  const { value, error, refresh } = usePoll(load, POLL_MS, undefined);
  useEffect(() => {
    if (error instanceof Unauthenticated) leave(true);
  }, [error, leave]);

  const { guests = [], execs = [] } = value ?? {};
  const guest = guests.find(({ name }) => name === chosenGuest) ?? guests[0];
  const act = (action: Promise<unknown>): void => {
    setProblem("");
    action.catch((failure: Error) => setProblem(failure.message)).finally(refresh);
  };
  const start = (request: object): void =>
    act(call<ExecRecord>("POST", `guests/${guest?.name}/execs`, request).then(({ id }) => chooseExec(id)));
  const alert = error ? "The gateway does not answer. Trying again." : problem;

  return (
    <div class="console">
      <header>
        <Brand />
        {alert && (
          <p class="problem" role="alert">
            {alert}
          </p>
        )}
        <button type="button" onClick={() => leave(false)}>
          Sign out
        </button>
      </header>
      <nav aria-label="Guests">
        <h2>
          Guests{" "}
          <span>
            {guests.filter(({ state }) => state === "up").length} of {guests.length} up
          </span>
        </h2>
        {guests.map((each) => (
          <GuestCard key={each.name} guest={each} chosen={each === guest} choose={() => chooseGuest(each.name)} />
        ))}
        {value && guests.length === 0 && <p class="empty">No guests. Add one with --guest, or POST /v1/guests.</p>}
      </nav>
      <main>
        <Launcher guest={guest} start={start} />
        <ExecList execs={execs} chosen={execId} choose={chooseExec} />
        {execId ? (
          <Detail key={execId} id={execId} act={act} close={() => chooseExec("")} />
        ) : (
          <section class="detail">
            <p class="empty">Choose an execution to see its output.</p>
          </section>
        )}
      </main>
    </div>
  );
}

render(<App />, document.body);
