// Plays script.txt on an AXI wrapper, and compares its rows with rows.txt under back-pressure.
// Inputs change on the falling edge, so a handshake that holds just after it is taken next.
module axi_bench;
  localparam int WRITE = 0, READ = 1, SEND = 2, DRAIN = 3;

  logic aclk = 0, aresetn = 0;
  logic [`SAMPLE_BITS-1:0] s_axis_tdata = 0;
  logic [`ADDRESS_BITS-1:0] s_axi_awaddr = 0, s_axi_araddr = 0;
  logic [31:0] s_axi_wdata = 0;
  logic s_axis_tlast = 0, s_axis_tvalid = 0, m_axis_tready = 0;
  logic s_axi_awvalid = 0, s_axi_wvalid = 0, s_axi_arvalid = 0;
  wire [3:0] s_axi_wstrb = 4'hF;
  wire s_axi_bready = 1, s_axi_rready = 1;
  wire [`ROW_BITS-1:0] m_axis_tdata;
  wire [31:0] s_axi_rdata;
  wire [1:0] s_axi_bresp, s_axi_rresp;
  wire s_axis_tready, m_axis_tlast, m_axis_tvalid;
  wire s_axi_awready, s_axi_wready, s_axi_bvalid, s_axi_arready, s_axi_rvalid;

  `WRAPPER wrapper (.*);

  initial forever #5 aclk = !aclk;

  int script, rows, action, place, received = 0, silent = 0, clocks = 0;
  logic [`SAMPLE_BITS+31:0] data;
  logic [`ROW_BITS:0] row;

  task automatic next_clock;
    @(negedge aclk);
    #1;
  endtask

  initial begin
    script = $fopen("script.txt", "r");
    repeat (3) @(negedge aclk);
    aresetn = 1;
    while ($fscanf(script, "%h %h %h", action, place, data) == 3) begin
      silent = 0;
      s_axi_awaddr = place;
      s_axi_araddr = place;
      s_axi_wdata = data;
      s_axi_awvalid = action == WRITE;
      s_axi_wvalid = action == WRITE;
      s_axi_arvalid = action == READ;
      s_axis_tvalid = action == SEND;
      if (action == SEND) {s_axis_tlast, s_axis_tdata} = {place[0], data[`SAMPLE_BITS-1:0]};
      #1;
      case (action)
        WRITE: while ((s_axi_awready && s_axi_wready) !== 1) next_clock;
        READ: while (s_axi_arready !== 1) next_clock;
        SEND: while (s_axis_tready !== 1) next_clock;
        DRAIN: while (received < place) next_clock;
      endcase
      @(negedge aclk);
      if (action == WRITE && {s_axi_bvalid, s_axi_bresp} !== 3'b100)
        $fatal(1, "FAIL: the write to %0h was refused", place);
      if (action == READ && {s_axi_rvalid, s_axi_rresp, s_axi_rdata} !== {3'b100, data[31:0]})
        $fatal(1, "FAIL: %0h reads %h, not %h", place, s_axi_rdata, data[31:0]);
    end
    $display("PASS: %0d rows", received);
    $finish;
  end

  initial begin
    rows = $fopen("rows.txt", "r");  // here, or Verilator 5.006 loses it
    forever begin
      @(negedge aclk);
      clocks++;
      silent++;
      if (silent > `PATIENCE) $fatal(1, "FAIL: no answer after row %0d", received);
      m_axis_tready = clocks % 512 < 384 ? clocks % 7 != 0 : clocks % 64 == 0;
      #1;
      if (aresetn && m_axis_tready && m_axis_tvalid !== 0) begin
        if ($fscanf(rows, "%h", row) != 1) $fatal(1, "FAIL: a row too many");
        if ({m_axis_tlast, m_axis_tdata} !== row)
          $fatal(1, "FAIL: row %0d is %h, not %h", received, {m_axis_tlast, m_axis_tdata}, row);
        received++;
        silent = 0;
      end
    end
  end
endmodule
