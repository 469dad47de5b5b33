// An editor's states, for undo. States are replaced whole, and never changed in place.

export class History {
  #earlier = [];

  constructor(state, onChange) {
    Object.assign(this, { state, onChange });
  }

  get isUntouched() {
    return !this.#earlier.length;
  }

  /** A change that changes nothing is no step. */
  set(state) {
    if (JSON.stringify(state) !== JSON.stringify(this.state)) this.#earlier.push(this.state);
    this.state = state;
    this.onChange();
  }

  /** False if there was nothing to take back. */
  undo() {
    if (this.isUntouched) return false;
    this.state = this.#earlier.pop();
    this.onChange();
    return true;
  }
}
