// Loaded into the replica of a churn run. On SIGUSR2 it collects all garbage, and prints how much memory is still in use.
// Resident memory cannot show that: V8 gives a heap back when it chooses to, which may be minutes after the last work.
process.on('SIGUSR2', () => {
  gc!();
  // The first collection only starts to free the buffers outside the heap.
  gc!();
  const { heapUsed, external } = process.memoryUsage();
  process.stderr.write(`retained ${heapUsed + external}\n`);
});
