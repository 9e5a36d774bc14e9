// Lists the words of tables that are split over two lines, and whatever is wider than the screen.
(() => {
  const faults = document.documentElement.scrollWidth > innerWidth ? ['the page'] : [];
  for (const table of document.querySelectorAll('.table')) {
    if (table.scrollWidth > table.clientWidth) faults.push('a table');
    for (const walk = document.createTreeWalker(table, NodeFilter.SHOW_TEXT); walk.nextNode();) {
      for (const word of walk.currentNode.data.matchAll(/\w+/g)) {
        const range = new Range();
        range.setStart(walk.currentNode, word.index);
        range.setEnd(walk.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) faults.push(word[0]);
      }
    }
  }
  return faults.join(', ');
})()
