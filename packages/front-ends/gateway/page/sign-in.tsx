import type { VNode } from "preact";
import { rememberToken } from "./api.ts";

export function Brand(): VNode {
  return (
    <h1 class="brand">
      <img src="icon.svg" alt="" />
      guestwire <span>gateway</span>
    </h1>
  );
}

export function SignIn({ refused, done }: { refused: boolean; done(): void }): VNode {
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
      <p class={refused ? "failed" : "faint"} role={refused ? "alert" : undefined}>
        {refused ? "That is not this gateway's token." : "The gateway printed it at its first start."}
      </p>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
