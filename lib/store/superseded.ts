/** The lease, term or lock that a call was made under is no longer the caller's. Nothing was changed. */
export class Superseded extends Error {
  override name = 'Superseded';
}
