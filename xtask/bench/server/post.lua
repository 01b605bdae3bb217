-- Has wrk post the file that its argument names, and end with a line of JSON.

function init(args)
  wrk.method, wrk.body = "POST", assert(io.open(args[1], "rb")):read("*a")
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "median_ms": %f, "p99_ms": %f, "failures": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout
  ))
end
