{% if capture %}
`timescale 1ns / 1ps
{% else %}
// Self-checking test bench for {{ wiring.top }}. From this folder, run either of:
//
//   $ iverilog -g2012 -o bench {{ name }}.sv {{ wiring.top }}.sv && vvp bench
//   $ verilator --binary -o bench {{ name }}.sv {{ wiring.top }}.sv && obj_dir/bench
//
// It ends with PASS, or with FAIL and $fatal at a wrong word, an X or Z, or a missing or extra row.
// Each port has a file with a word a line. control.hex has a byte for each sample: bit 0 asks for a
// reset before it, bit 1 says that it gives a row, and bits 7:4 count the idle clocks before it.
{% if unreached %}
//
// The vectors do not reach these cover points; `gammahw check --rtl` searches further for them:
{% for label in unreached %}
//   {{ label }}
{% endfor %}
{% endif %}

{% endif %}
module {{ name }};

  parameter VECTORS = "{{ folder }}";
  localparam int SAMPLES = {{ samples }};
  localparam int PATIENCE = {{ patience }};  // clocks with no sample taken and no row given

  logic clk = 1'b0, rst = 1'b1, in_valid = 1'b0;
  wire in_ready, out_valid;
{% for port in inputs %}
  logic [{{ port.width - 1 }}:0] {{ port.name }} = '0;
{% endfor %}
{% for port in outputs %}
  wire [{{ port.width - 1 }}:0] {{ port.name }};
{% endfor %}

  {{ wiring.instance }} dut (
{% for pin, signal in wiring.connections.items() %}
    .{{ pin }}({{ signal }}){{ "," if not loop.last }}
{% endfor %}
  );
{% if "in_ready" not in wiring.ports %}
  assign in_ready = 1'b1;
{% endif %}

  logic gives_row = 1'b0;
  wire taken = in_valid && in_ready;
{% if "out_valid" not in wiring.ports %}
  logic [{{ wiring.latency }}:0] in_flight = '0;
  wire [{{ wiring.latency + 1 }}:0] pipeline = {in_flight, taken && gives_row};
  always @(posedge clk) in_flight <= rst ? '0 : pipeline[{{ wiring.latency }}:0];
  assign out_valid = pipeline[{{ wiring.latency }}];
{% endif %}

  logic [7:0] control;
{% for port in inputs + ([] if capture else outputs) %}
  logic [{{ 4 * digits(port.width) - 1 }}:0] {{ port.name }}_word;
{% endfor %}
  integer control_file{% for port in inputs + outputs %}, {{ port.name }}_file{% endfor %};
  int sent = 0, due = 0, rows = 0, idle = 0, resetting = 1, waited = 0, words = 0;
  logic waiting = 1'b0, restart = 1'b0, done = 1'b0;
{% if capture %}

  // Shows that time still passes, and saves the rows so far.
  integer pulse_file, clocks = 0;
  always @(negedge clk) begin
    clocks = (clocks + 1) % {{ samples // 20000 + 1 }};
    if (clocks == 0 && !done) begin
      $fwrite(pulse_file, ".");
      $fflush(pulse_file);
{% for port in outputs %}
      $fflush({{ port.name }}_file);
{% endfor %}
    end
  end
{% else %}

  final if (!done) $fatal(1, "FAIL: the design ended the simulation");
{% endif %}

  initial begin
    control_file = $fopen({VECTORS, "/control.hex"}, "r");
{% for port in inputs + outputs %}
    {{ port.name }}_file = $fopen({VECTORS, "/{{ port.name }}.hex"}, "{{ 'w' if capture and port in outputs else 'r' }}");
{% endfor %}
    if (control_file == 0{% for port in inputs + outputs %} || {{ port.name }}_file == 0{% endfor %})
      fail("a file of vectors cannot be opened");
{% if capture %}
    pulse_file = $fopen({VECTORS, "/pulse"}, "w");
{% endif %}
    while (!done) #{{ 50 if capture else 5 }} clk = !clk;
{% if capture %}
{% for port in outputs %}
    $fclose({{ port.name }}_file);
{% endfor %}
{% endif %}
    $finish;
  end

  task fail(input string reason);
    if (!done) begin
      done = 1'b1;
      $display("{{ prefix }}FAIL after %0d samples and %0d rows: %s", sent, rows, reason);
{% if not capture %}
      $fatal(1);
{% endif %}
    end
  endtask

  task read_sample;
    words = $fscanf(control_file, "%h", control);
{% for port in inputs %}
    words += $fscanf({{ port.name }}_file, "%h", {{ port.name }}_word);
{% endfor %}
    if (words != {{ inputs | length + 1 }}) fail("the input vectors end too soon");
    restart = control[0] && sent > 0;
    idle = int'(control[7:4]);
    waiting = 1'b1;
  endtask

  task check_row;
{% for port in outputs %}
{% if capture %}
    $fdisplay({{ port.name }}_file, "%h", {{ port.name }});
{% else %}
    words = $fscanf({{ port.name }}_file, "%h", {{ port.name }}_word);
    if (words != 1) fail("{{ port.name }}.hex ends too soon");
    else if (^{{ port.name }} === 1'bx || {{ 4 * digits(port.width) }}'({{ port.name }}) !== {{ port.name }}_word) begin
      $display("{{ port.name }} is %h, but should be %h", {{ port.name }}, {{ port.name }}_word);
      fail("{{ port.name }} is wrong");
    end
{% endif %}
{% endfor %}
    rows++;
  endtask

  always @(posedge clk) begin
    // What the clock that ends here brought
    waited++;
    if (!rst) begin
      if (^{in_ready, out_valid} === 1'bx) fail("in_ready or out_valid is X or Z");
      if (taken) begin
        sent++;
        due += int'(gives_row);
        waiting = 1'b0;
        waited = 0;
      end
      if (out_valid && rows < due) begin
        check_row;
        waited = 0;
{% if "in_valid" in wiring.ports %}
      end else if (out_valid) begin
        fail("out_valid is high with no row due");
{% endif %}
      end
    end
    if (waited > PATIENCE && rows < due) fail("the design is silent: out_valid stays low");
    if (waited > PATIENCE) fail("the design takes no sample: in_ready stays low");

    // What to drive next. Without in_valid the data are inverted, so that taking them shows.
    if (!waiting && sent < SAMPLES) read_sample;
    if (restart && rows == due) begin
      restart = 1'b0;
      resetting = 2;
    end
    rst <= resetting > 0;
    gives_row <= control[1];
    in_valid <= 1'b0;
{% for port in inputs %}
    {{ port.name }} <= ~{{ port.name }}_word[{{ port.width - 1 }}:0];
{% endfor %}
    if (resetting > 0) resetting--;
{% if folded and not capture %}
    else if (idle > 0) idle -= int'(in_ready && !taken);  // a gap counts once the design is ready
{% else %}
    else if (idle > 0) idle--;
{% endif %}
    else if (waiting && !restart) begin
      in_valid <= 1'b1;
{% for port in inputs %}
      {{ port.name }} <= {{ port.name }}_word[{{ port.width - 1 }}:0];
{% endfor %}
    end else if (!waiting && rows == due && waited > 32 && !done) begin
      $display("{{ prefix }}{{ 'END' if capture else 'PASS' }}: %0d samples, %0d rows", sent, rows);
{% if unreached %}
      $display("Not tested: {{ unreached | length }} cover points, listed at the top of {{ name }}.sv");
{% endif %}
      done = 1'b1;
    end
  end

endmodule
