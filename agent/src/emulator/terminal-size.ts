export interface TerminalSize {
  cols: number;
  rows: number;
}
