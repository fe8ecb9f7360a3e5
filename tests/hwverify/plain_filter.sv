// The filter of tests/vectors/default.toml, written from docs/arithmetic.md and not from the graph.
// It has its own port names, an active-low reset, no out_valid, and a latency of 2.
module plain_filter #(parameter K = 3) (
  input clock, input reset_n, input enable, input test_mode,
  input signed [15:0] sample, input signed [15:0] target,
  output reg signed [15:0] estimate, output reg signed [15:0] residual,
  output reg [23:0] rate, output reg [24*(K+1)-1:0] weights
);
  function automatic longint nearest(input longint v, input int bits);
    longint down, rest, half;
    down = v >>> bits;
    rest = v - (down <<< bits);
    half = 64'sd1 <<< (bits - 1);
    nearest = (rest > half || (rest == half && down[0])) ? down + 1 : down;
  endfunction
  function automatic longint floored(input longint v, input int bits);
    floored = v >>> bits;
  endfunction
  function automatic longint limit(input longint v, input longint low, input longint high);
    limit = v < low ? low : v > high ? high : v;
  endfunction
  function automatic longint saturate(input longint v, input int bits);
    saturate = limit(v, -(64'sd1 <<< (bits - 1)), (64'sd1 <<< (bits - 1)) - 1);
  endfunction
  function automatic longint wrap(input longint v, input int bits);
    wrap = (v <<< (64 - bits)) >>> (64 - bits);
  endfunction

  reg signed [63:0] x [0:K], a [0:K], w [0:K];
  reg signed [63:0] mu, m, c, y, e, g;
  reg [56+24*(K+1)-1:0] row;
  integer k;

  always @(posedge clock) begin
    {weights, rate, residual, estimate} <= row;
    if (!reset_n) begin
      for (k = 0; k <= K; k = k + 1) begin x[k] = 0; a[k] = 0; w[k] = 0; end
      mu = 1 << 22;
    end else if (enable) begin
      x[0] = sample;
      m = nearest(mu, 9);
      y = 0;
      g = 0;
      for (k = 0; k <= K; k = k + 1) begin
        c = saturate(nearest(w[k], 8), 16);
        y = y + c * x[k];
        g = g + c * a[k];
      end
      y = saturate(nearest(y, 13), 16);
      e = saturate(target - y, 16);
      g = saturate(nearest(g, 13), 16);
      row[55:0] <= {mu[23:0], e[15:0], y[15:0]};
      for (k = 0; k <= K; k = k + 1) begin
        row[56+24*k +: 24] <= w[k][23:0];
        w[k] = saturate(w[k] + nearest(e * x[k], 12), 24);
      end
      for (k = K; k > 0; k = k - 1) begin
        a[k] = saturate(a[k] + nearest(m * (a[k-1] - a[k]) + (x[k-1] - x[k]) * 2048, 14), 16);
        x[k] = saturate(x[k] + nearest(m * (x[k-1] - x[k]), 14), 16);
      end
      mu = limit(mu + nearest(e * g, 10), 1 << 15, 1 << 23);
    end
  end
endmodule
