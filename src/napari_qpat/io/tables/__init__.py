"""Tables that users type or take to a spreadsheet."""
