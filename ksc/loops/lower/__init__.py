"""From core IR to loop IR: every array gets a place, and every loop its statements."""
