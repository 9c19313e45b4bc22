/** Whether it is one of the finalizers with which the garbage collector marks its own work. */
export const isCollectorFinalizer = (finalizer: unknown): boolean =>
  finalizer === 'foregroundDeletion' || finalizer === 'orphan';
